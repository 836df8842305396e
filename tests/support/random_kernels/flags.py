"""Random programs whose kernel is steered by one parameter."""

_HEAVY = "x = pow(x, 0.3) + exp(-x) * log(x) + tanh(x) * erf(x) + cbrt(x);"
_TESTS = ("mode", "!mode", "mode == 1", "2 != mode", "mode && n", "(mode == 2 || n > 3)")
_NEAR_MISSES = ("mode > 1", "mode & 1", "mode == n")
_ARGUMENTS = ("step", "step - 1", "step % 3", "step > 2", "2", "0", "7", "step++", "2.5 - step")
_PLACES = ("{}", "if (step & 1) {} else out[1]++;", "for (int k = 0; k < 2; k++) {}")


def flagged_program(rng):
    tests = rng.choices((*_TESTS, *_TESTS, *_NEAR_MISSES), k=3)
    launches = (
        rng.choice(_PLACES).format(f"kernel<<<1, 4>>>(out, {rng.choice(_ARGUMENTS)}, argc + 3);")
        for _ in range(rng.randint(1, 2))
    )
    return f"""#include <stdio.h>
__global__ void kernel(double *out, {rng.choice(("bool", "int", "const int"))} mode, int n) {{
  double x = out[threadIdx.x] + threadIdx.x + 1;
  if ({tests[0]}) {_HEAVY}
  else if ({tests[1]}) x /= 3;
  out[threadIdx.x] = {tests[2]} ? x : x / 2;
}}
int main(int argc, char **) {{
  static double out[4];
  for (int step = 0; step < 6; step++) {{
    {" ".join(launches)}
    for (double each : out) printf("%a ", each);
  }}
}}
"""
