/* libmpi_cxx.so.40. Open MPI 4's mpi.h puts the C++ bindings, which MPI 3.0 removed, into every C++
 * program as inline code. These are the few names that such code imports even if it is never run.
 */
#include <stdio.h>
#include <stdlib.h>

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

static void refuse(void)
{
    fputs("muster: this program uses the MPI:: classes, which MPI 3.0 removed; call MPI's C "
          "functions instead\n",
          stderr);
    exit(1);
}

void _ZN3MPI20InitializeInterceptsEv(void) __attribute__((alias("refuse")));
void ompi_op_set_cxx_callback(void) __attribute__((alias("refuse")));
void ompi_mpi_cxx_op_intercept(void) __attribute__((alias("refuse")));
