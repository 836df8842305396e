// The library's two ends: the CUDA driver, and the socket to regfix. Each command is a line, and
// is answered by a line that starts with `ok` or `error`. Only `go` gets no answer.
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

// The runtime opens the driver privately, so its functions are looked up and not linked.
inline void *driver_function(const char *name) {
    static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (void *found = dlsym(driver, name)) return found;
    fprintf(stderr, "regfix: the driver has no %s; it must be that of CUDA 12.4 or later\n", name);
    _exit(1);
}

#define REGFIX_QUOTE(name) #name
#define CU(name)                                                                    \
    ([] {                                                                           \
        static auto found =                                                         \
            reinterpret_cast<decltype(&name)>(driver_function(REGFIX_QUOTE(name))); \
        return found;                                                               \
    }())

inline void check(CUresult status) {
    if (status != CUDA_SUCCESS) throw status;
}

template <class... Words> std::string words_of(const Words &...words) {
    std::ostringstream line;
    line.imbue(std::locale::classic());
    line.precision(17);
    ((line << words << ' '), ...);
    return line.str();
}

template <class... Words> std::string line_of(const Words &...words) {
    return words_of(words...) + '\n';
}

// The words of one command.
class Command {
  public:
    explicit Command(const std::string &line) : words(line) {
        words.imbue(std::locale::classic());
        verb = word();
    }
    // The rest of the line, so it may have spaces.
    std::string path() {
        std::string rest;
        std::getline(words >> std::ws, rest);
        return rest;
    }
    std::string word() { return next<std::string>(); }
    unsigned long long number() { return next<unsigned long long>(); }
    template <class Handle> Handle handle() { return reinterpret_cast<Handle>(number()); }
    std::string verb;

  private:
    template <class T> T next() {
        T value{};
        words >> value;
        return value;
    }
    std::istringstream words;
};

class Link {
  public:
    bool open(const std::string &path) {
        sockaddr_un address{};
        address.sun_family = AF_UNIX;
        path.copy(address.sun_path, sizeof address.sun_path - 1);
        socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        return connect(socket, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0;
    }

    void say(const std::string &line) {
        for (size_t sent = 0; sent < line.size();)
            sent += moved(send(socket, line.data() + sent, line.size() - sent, MSG_NOSIGNAL));
    }

    Command hear() {
        size_t end;
        while ((end = heard.find('\n')) == std::string::npos) {
            char bytes[4096];
            heard.append(bytes, moved(recv(socket, bytes, sizeof bytes, 0)));
        }
        Command command(heard.substr(0, end));
        heard.erase(0, end + 1);
        return command;
    }

  private:
    // Without regfix, nobody would restore the memory, so the program must not go on.
    static size_t moved(ssize_t count) {
        if (count < 0 && errno == EINTR) return 0;
        if (count <= 0) _exit(1);
        return count;
    }
    int socket = -1;
    std::string heard;
};
