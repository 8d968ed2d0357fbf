// A reduction's messages may be cut within an element when there is no eager credit.
// env: MUSTER_EAGER_CREDIT=0
#include "check.h"
#include <complex.h>

enum { MOST = 16 };

int main(void)
{
    start();
    long double complex in[MOST + 4], out[MOST];
    for (int count = 1; count <= MOST; count++) {
        /* Where a message is cut depends on its address. */
        long double complex *own = (void *)((char *)in + 16 * (count % 4));
        for (int i = 0; i < count; i++)
            own[i] = i + 1 + I;
        MPI_Request request;
        OK(MPI_Iallreduce(own, out, count, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD,
                          &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < count; i++) {
            long double complex product = 1;
            for (int factor = 0; factor < size; factor++)
                product *= own[i];
            CHECK(out[i] == product);
        }
    }
    return finish();
}
