from support.rules import program_of

from regfix.analysis.pressure.liveness import liveness_of


def liveness(folder, body, qualifier=""):
    head = f"__global__ void k(const double *{qualifier} in, double *out, double dt, int n) {{\n"
    return liveness_of(program_of(folder, head + body + "}\n").kernels[0])


def ranges(found):
    return {(v.name, v.registers, v.first, v.last) for v in found.live_at_peak if v.registers}


def test_a_value_that_a_loop_reads_is_live_throughout_it(tmp_path):
    found = liveness(
        tmp_path,
        """int t = threadIdx.x;
        double gain = dt * t;
        double uniform = dt * n;
        for (int k = 0; k < n; ++k) {
          float v = in[t + k] * gain;
          float w = v * v;
          out[t + k] = w + v + uniform;
        }
        out[0] = 1;
        """,
    )
    assert (found.peak, found.peak_line) == (5, 7)
    assert {value[:2] for value in ranges(found)} == {("t", 1), ("gain", 2), ("v", 1), ("w", 1)}
    assert found.by_line[10] == 0


def test_a_reused_temporary_is_dead_between_its_values(tmp_path):
    found = liveness(
        tmp_path,
        """double x;
        x = in[threadIdx.x];
        out[threadIdx.x] = x;
        out[1] = 0;
        x = in[threadIdx.y];
        out[2] = x;
        """,
    )
    assert list(found.by_line.values()) == [0, 2, 0, 0, 2, 0]


def test_a_repeated_load_stays_live_only_past_stores_that_cannot_change_it(tmp_path):
    body = "int t = threadIdx.x;\nout[t] = in[t];\nout[t + 1] = 0;\nout[t + 2] = in[t];\n"
    assert ranges(liveness(tmp_path, body)) == {("t", 1, 2, 5)}
    assert ranges(liveness(tmp_path, body, "__restrict__")) == {("t", 1, 2, 5), ("in[t]", 2, 3, 5)}


def test_an_array_counts_whole(tmp_path):
    body = "double f[19];\nfor (int k = 0; k < 19; ++k) f[k] = in[threadIdx.x + k];\n*out = f[n];\n"
    assert liveness(tmp_path, body).peak == 38
