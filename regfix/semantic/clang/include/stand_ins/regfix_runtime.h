// The runtime of a vendor whose headers are not installed. Only the names matter.
#pragma once
#define REGFIX_RUNTIME(api)                                                           \
  enum api##Error_t { api##Success };                                                 \
  enum api##MemcpyKind {                                                              \
    api##MemcpyHostToHost, api##MemcpyHostToDevice, api##MemcpyDeviceToHost,          \
    api##MemcpyDeviceToDevice, api##MemcpyDefault                                     \
  };                                                                                  \
  typedef struct api##Stream *api##Stream_t;                                          \
  typedef struct api##Event *api##Event_t;                                            \
  const char *api##GetErrorString(api##Error_t);                                      \
  api##Error_t api##Malloc(...), api##MallocManaged(...), api##Free(...),             \
      api##Memcpy(void *, const void *, ...), api##Memset(...),                       \
      api##MemcpyAsync(void *, const void *, ...), api##MemcpyToSymbol(...),          \
      api##DeviceSynchronize(), api##GetLastError(), api##StreamCreate(...),          \
      api##StreamSynchronize(...), api##StreamDestroy(...);
