// A reduction that ends while its rank computes uses the floating-point mode that the rank chose.
// abis: standard
// transports: shm tcp
#include "check.h"

#include <fenv.h>
#include <float.h>

#if defined(__aarch64__)
static void flush_to_zero(int on)
{
    unsigned long control, bit = 1UL << 24;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(on ? control | bit : control & ~bit));
}
#else
static void flush_to_zero(int on)
{
    unsigned control, bit = 1U << 15;
    __asm__ volatile("stmxcsr %0" : "=m"(control));
    control = on ? control | bit : control & ~bit;
    __asm__ volatile("ldmxcsr %0" : : "m"(control));
}
#endif

/* Rank 0's operand comes late, so that rank 1 is outside MPI when it does. */
static void expect_sum(double first, double second, double expected, int count)
{
    static double own[5000], sums[5000];
    MPI_Request request;
    for (int i = 0; i < count; i++)
        own[i] = rank == 0 ? first : second;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    usleep(rank == 0 ? 20000 : 0);
    OK(MPI_Iallreduce(own, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request));
    usleep(rank == 1 ? 150000 : 0);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++)
        if (memcmp(&sums[i], &expected, sizeof expected) != 0)
            FAIL("sum %d of %d is %a, not %a", i, count, sums[i], expected);
}

int main(void)
{
    static const double above_one = 1 + DBL_EPSILON, subnormal = DBL_MIN / 2;
    static const double small = 1.5 * DBL_MIN;
    start();
    for (int count = 1; count <= 5000; count += 4999) {
        CHECK_EQ(fesetround(FE_UPWARD), 0);
        expect_sum(1, 1e-30, above_one, count);
        CHECK_EQ(fesetround(FE_TONEAREST), 0);
        expect_sum(1, 1e-30, 1, count);
        flush_to_zero(1);
        expect_sum(small, -DBL_MIN, 0, count);
        flush_to_zero(0);
        expect_sum(small, -DBL_MIN, subnormal, count);
    }
    return finish();
}
