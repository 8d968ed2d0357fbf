/* libmpicxx.so.12 (ABI 1) and libmpi_cxx.so.40 (ABI 2), which the peers' wrappers link into every
 * C++ program for the bindings that MPI 3.0 removed. These are the few names that a program imports
 * even if it never uses the bindings, and those that start them. */
#include <stdio.h>
#include <stdlib.h>

static void refuse(void)
{
    fputs("muster: this program uses the MPI:: classes, which MPI 3.0 removed; call MPI's C "
          "functions instead\n",
          stderr);
    exit(1);
}

#if ABI == 1

/* MPI::Init and MPI::Init_thread */
void _ZN3MPI4InitEv(void) __attribute__((alias("refuse")));
void _ZN3MPI4InitERiRPPc(void) __attribute__((alias("refuse")));
void _ZN3MPI11Init_threadEi(void) __attribute__((alias("refuse")));
void _ZN3MPI11Init_threadERiRPPci(void) __attribute__((alias("refuse")));

#else

/* An object of any class of the bindings. */
struct object {
    const void *methods;
    void *handle;
};

extern char ompi_mpi_comm_null[];
int MPI_Type_free(void **datatype), MPI_Win_free(void **win), MPI_File_close(void **file);

/* MPI::Comm is abstract, so the constructor of a derived class sets the methods. */
void _ZN3MPI4CommC2Ev(struct object *comm)
{
    comm->handle = ompi_mpi_comm_null;
}

void _ZN3MPI4CommC2ERKNS_9Comm_NullE(struct object *comm, const struct object *other)
{
    comm->handle = other->handle;
}

void _ZN3MPI8Datatype4FreeEv(struct object *datatype)
{
    MPI_Type_free(&datatype->handle);
}

void _ZN3MPI3Win4FreeEv(struct object *win)
{
    MPI_Win_free(&win->handle);
}

void _ZN3MPI4File5CloseEv(struct object *file)
{
    MPI_File_close(&file->handle);
}

void _ZN3MPI20InitializeInterceptsEv(void) __attribute__((alias("refuse")));
void ompi_op_set_cxx_callback(void) __attribute__((alias("refuse")));
void ompi_mpi_cxx_op_intercept(void) __attribute__((alias("refuse")));

#endif
