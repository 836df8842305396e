// Thermal convection in a periodic box, by the lattice-Boltzmann method: D3Q19 for the flow, with
// a Smagorinsky eddy viscosity and Guo's forcing for the buoyancy, and D3Q7 for the temperature.
//
//   nvcc -O3 -arch=native lbm.cu -o lbm && ./lbm [cells along an edge] [steps]

#include <cuda_runtime.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#define CHECK(call)                                         \
  do {                                                      \
    cudaError_t status = (call);                            \
    if (status != cudaSuccess) {                            \
      fprintf(stderr, "%s\n", cudaGetErrorString(status));  \
      exit(1);                                              \
    }                                                       \
  } while (0)

constexpr int BLOCK_SIZE = 128;

// The speed of sound, squared.
constexpr double CS2 = 1.0 / 3.0;
// Weights of the rest direction, the 6 faces and the 12 edges.
constexpr double W0 = 1.0 / 3.0, W1 = 1.0 / 18.0, W2 = 1.0 / 36.0;

__device__ inline int at(int x, int y, int z, int n) { return (z * n + y) * n + x; }

// Relaxes one population; cu and cf are its direction's dot products with velocity and force.
__device__ inline double collide(double f, double weight, double cu, double cf, double rho,
                                 double usq, double power, double omega) {
  double equilibrium = weight * rho * (1.0 + 3.0 * cu + 4.5 * pow(cu, 2) - 1.5 * usq);
  double source = weight * (3.0 * (cf - power) + 9.0 * cu * cf);
  return f + omega * (equilibrium - f) + (1.0 - 0.5 * omega) * source;
}

__global__ void stream_collide(const double *f_old, double *f_new, const double *g_old,
                               double *g_new, const double *heating, double *density,
                               double *temperature, double *energy, int n, double tau,
                               double omega_heat, double buoyancy, double smagorinsky) {
  int cells = n * n * n;
  int cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell >= cells) return;

  int x = cell % n, y = cell / n % n, z = cell / (n * n);
  int xm = (x + n - 1) % n, ym = (y + n - 1) % n, zm = (z + n - 1) % n;
  int xp = (x + 1) % n, yp = (y + 1) % n, zp = (z + 1) % n;

  // Streaming: pull each population from the neighbour upstream.
  double f0 = f_old[cell];
  double f1 = f_old[1 * cells + at(xm, y, z, n)];
  double f2 = f_old[2 * cells + at(xp, y, z, n)];
  double f3 = f_old[3 * cells + at(x, ym, z, n)];
  double f4 = f_old[4 * cells + at(x, yp, z, n)];
  double f5 = f_old[5 * cells + at(x, y, zm, n)];
  double f6 = f_old[6 * cells + at(x, y, zp, n)];
  double f7 = f_old[7 * cells + at(xm, ym, z, n)];
  double f8 = f_old[8 * cells + at(xp, yp, z, n)];
  double f9 = f_old[9 * cells + at(xm, yp, z, n)];
  double f10 = f_old[10 * cells + at(xp, ym, z, n)];
  double f11 = f_old[11 * cells + at(xm, y, zm, n)];
  double f12 = f_old[12 * cells + at(xp, y, zp, n)];
  double f13 = f_old[13 * cells + at(xm, y, zp, n)];
  double f14 = f_old[14 * cells + at(xp, y, zm, n)];
  double f15 = f_old[15 * cells + at(x, ym, zm, n)];
  double f16 = f_old[16 * cells + at(x, yp, zp, n)];
  double f17 = f_old[17 * cells + at(x, ym, zp, n)];
  double f18 = f_old[18 * cells + at(x, yp, zm, n)];

  double g0 = g_old[cell];
  double g1 = g_old[1 * cells + at(xm, y, z, n)];
  double g2 = g_old[2 * cells + at(xp, y, z, n)];
  double g3 = g_old[3 * cells + at(x, ym, z, n)];
  double g4 = g_old[4 * cells + at(x, yp, z, n)];
  double g5 = g_old[5 * cells + at(x, y, zm, n)];
  double g6 = g_old[6 * cells + at(x, y, zp, n)];
  double heat = heating[cell];

  // Moments.
  double T = g0 + g1 + g2 + g3 + g4 + g5 + g6 + heat;
  double rho = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8 + f9 + f10 + f11 + f12 + f13 + f14 +
               f15 + f16 + f17 + f18;
  double force = buoyancy * rho * T;
  double ux = (f1 - f2 + f7 - f8 + f9 - f10 + f11 - f12 + f13 - f14) / rho;
  double uy = (f3 - f4 + f7 - f8 - f9 + f10 + f15 - f16 + f17 - f18) / rho;
  double uz = (f5 - f6 + f11 - f12 - f13 + f14 + f15 - f16 - f17 + f18 + 0.5 * force) / rho;
  double usq = pow(ux, 2) + pow(uy, 2) + pow(uz, 2);
  double power = uz * force;

  // The stress beyond equilibrium sets the eddy viscosity.
  double sxx = f1 + f2 + f7 + f8 + f9 + f10 + f11 + f12 + f13 + f14 - rho * (ux * ux + CS2);
  double syy = f3 + f4 + f7 + f8 + f9 + f10 + f15 + f16 + f17 + f18 - rho * (uy * uy + CS2);
  double szz = f5 + f6 + f11 + f12 + f13 + f14 + f15 + f16 + f17 + f18 - rho * (uz * uz + CS2);
  double sxy = f7 + f8 - f9 - f10 - rho * ux * uy;
  double sxz = f11 + f12 - f13 - f14 - rho * ux * uz;
  double syz = f15 + f16 - f17 - f18 - rho * uy * uz;
  double stress = sqrt(pow(sxx, 2) + pow(syy, 2) + pow(szz, 2) +
                       2.0 * (pow(sxy, 2) + pow(sxz, 2) + pow(syz, 2)));
  double omega = 2.0 / (tau + sqrt(pow(tau, 2) + 25.46 * pow(smagorinsky, 2) * stress / rho));

  // Collision of the flow.
  f_new[cell] = collide(f0, W0, 0.0, 0.0, rho, usq, power, omega);
  f_new[1 * cells + cell] = collide(f1, W1, ux, 0.0, rho, usq, power, omega);
  f_new[2 * cells + cell] = collide(f2, W1, -ux, 0.0, rho, usq, power, omega);
  f_new[3 * cells + cell] = collide(f3, W1, uy, 0.0, rho, usq, power, omega);
  f_new[4 * cells + cell] = collide(f4, W1, -uy, 0.0, rho, usq, power, omega);
  f_new[5 * cells + cell] = collide(f5, W1, uz, force, rho, usq, power, omega);
  f_new[6 * cells + cell] = collide(f6, W1, -uz, -force, rho, usq, power, omega);
  f_new[7 * cells + cell] = collide(f7, W2, ux + uy, 0.0, rho, usq, power, omega);
  f_new[8 * cells + cell] = collide(f8, W2, -ux - uy, 0.0, rho, usq, power, omega);
  f_new[9 * cells + cell] = collide(f9, W2, ux - uy, 0.0, rho, usq, power, omega);
  f_new[10 * cells + cell] = collide(f10, W2, -ux + uy, 0.0, rho, usq, power, omega);
  f_new[11 * cells + cell] = collide(f11, W2, ux + uz, force, rho, usq, power, omega);
  f_new[12 * cells + cell] = collide(f12, W2, -ux - uz, -force, rho, usq, power, omega);
  f_new[13 * cells + cell] = collide(f13, W2, ux - uz, -force, rho, usq, power, omega);
  f_new[14 * cells + cell] = collide(f14, W2, -ux + uz, force, rho, usq, power, omega);
  f_new[15 * cells + cell] = collide(f15, W2, uy + uz, force, rho, usq, power, omega);
  f_new[16 * cells + cell] = collide(f16, W2, -uy - uz, -force, rho, usq, power, omega);
  f_new[17 * cells + cell] = collide(f17, W2, uy - uz, -force, rho, usq, power, omega);
  f_new[18 * cells + cell] = collide(f18, W2, -uy + uz, force, rho, usq, power, omega);

  // Collision of the temperature.
  g_new[cell] = g0 + omega_heat * (T / 4.0 - g0) + (1.0 - omega_heat) * heat;
  g_new[1 * cells + cell] = g1 + omega_heat * (T / 8.0 * (1.0 + 4.0 * ux) - g1);
  g_new[2 * cells + cell] = g2 + omega_heat * (T / 8.0 * (1.0 - 4.0 * ux) - g2);
  g_new[3 * cells + cell] = g3 + omega_heat * (T / 8.0 * (1.0 + 4.0 * uy) - g3);
  g_new[4 * cells + cell] = g4 + omega_heat * (T / 8.0 * (1.0 - 4.0 * uy) - g4);
  g_new[5 * cells + cell] = g5 + omega_heat * (T / 8.0 * (1.0 + 4.0 * uz) - g5);
  g_new[6 * cells + cell] = g6 + omega_heat * (T / 8.0 * (1.0 - 4.0 * uz) - g6);

  density[cell] = rho;
  temperature[cell] = T;
  energy[cell] = 0.5 * rho * usq;
}

static double total(const double *field, int cells) {
  std::vector<double> values(cells);
  CHECK(cudaMemcpy(values.data(), field, cells * sizeof(double), cudaMemcpyDeviceToHost));
  long double sum = 0.0;
  for (double value : values) sum += value;
  return sum;
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 192;
  int steps = argc > 2 ? atoi(argv[2]) : 200;
  if (n < 2 || n > 400 || steps < 1) {
    fprintf(stderr, "usage: lbm [cells along an edge, 2 to 400] [steps]\n");
    return 2;
  }
  int cells = n * n * n;
  size_t bytes = cells * sizeof(double);

  // Fluid at rest, heated and cooled in alternate columns.
  std::vector<double> rest(19 * size_t(cells)), pattern(cells);
  for (int cell = 0; cell < cells; ++cell) {
    for (int q = 0; q < 19; ++q) rest[q * cells + cell] = q == 0 ? W0 : q <= 6 ? W1 : W2;
    pattern[cell] = 1e-3 * sin(2 * M_PI * (cell % n) / n) * cos(2 * M_PI * (cell / n % n) / n);
  }

  double *f_old, *f_new, *g_old, *g_new, *heating, *density, *temperature, *energy;
  CHECK(cudaMalloc(&f_old, 19 * bytes));
  CHECK(cudaMalloc(&f_new, 19 * bytes));
  CHECK(cudaMalloc(&g_old, 7 * bytes));
  CHECK(cudaMalloc(&g_new, 7 * bytes));
  CHECK(cudaMalloc(&heating, bytes));
  CHECK(cudaMalloc(&density, bytes));
  CHECK(cudaMalloc(&temperature, bytes));
  CHECK(cudaMalloc(&energy, bytes));
  CHECK(cudaMemcpy(f_old, rest.data(), 19 * bytes, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy(heating, pattern.data(), bytes, cudaMemcpyHostToDevice));
  CHECK(cudaMemset(g_old, 0, 7 * bytes));
  CHECK(cudaDeviceSynchronize());

  auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    stream_collide<<<(cells + BLOCK_SIZE - 1) / BLOCK_SIZE, BLOCK_SIZE>>>(
        f_old, f_new, g_old, g_new, heating, density, temperature, energy, n, 0.6, 1.2, 1e-4, 0.17);
    std::swap(f_old, f_new);
    std::swap(g_old, g_new);
  }
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  double drift = fabs(total(density, cells) / cells - 1.0);
  bool conserved = drift < 1e-10;
  printf("kinetic energy: %.9e\n", total(energy, cells) / cells);
  printf("mass %s\n", conserved ? "conserved" : "NOT conserved");
  printf("time per step: %.4f ms\n", elapsed.count() / steps);

  CHECK(cudaFree(f_old));
  CHECK(cudaFree(f_new));
  CHECK(cudaFree(g_old));
  CHECK(cudaFree(g_new));
  CHECK(cudaFree(heating));
  CHECK(cudaFree(density));
  CHECK(cudaFree(temperature));
  CHECK(cudaFree(energy));
  return conserved ? 0 : 1;
}
