/* Assertions for the C tests. A failed one names its place and ends the job. */
#ifndef MUSTER_CHECK_H
#define MUSTER_CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* This process's place in MPI_COMM_WORLD, set by start(). */
static int rank, size;

__attribute__((noreturn, format(printf, 3, 4))) static inline void
fail_at(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "%s:%d: rank %d of %d: %s\n", file, line, rank, size, text);
    _exit(99);
}

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

/* Integers of any width. */
#define CHECK_EQ(actual, expected)                                                                 \
    do {                                                                                           \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected);                \
        if (actual_ != expected_)                                                                  \
            FAIL("%s is %lld, not %s (%lld)", #actual, actual_, #expected, expected_);             \
    } while (0)

#define CHECK_STR(actual, expected)                                                                \
    do {                                                                                           \
        const char *actual_ = (actual), *expected_ = (expected);                                   \
        if (strcmp(actual_, expected_) != 0)                                                       \
            FAIL("%s is \"%s\", not \"%s\"", #actual, actual_, expected_);                         \
    } while (0)

/* The call returns an error of this class. Its object needs MPI_ERRORS_RETURN. */
#define CHECK_CLASS(call, expected)                                                                \
    do {                                                                                           \
        int code_ = (call), class_ = -1;                                                           \
        MPI_Error_class(code_, &class_);                                                           \
        if (class_ != (expected))                                                                  \
            FAIL("%s gave class %d, not %s (%d)", #call, class_, #expected, (expected));           \
    } while (0)

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Starts MPI at a thread level, and checks that the library is Muster. */
static inline void start_threads(int required)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int provided, length;
    OK(MPI_Init_thread(NULL, NULL, required, &provided));
    CHECK(provided >= required);
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    OK(MPI_Get_library_version(version, &length));
    CHECK(strncmp(version, "Muster", 6) == 0);
}

static inline void start(void)
{
    start_threads(MPI_THREAD_SINGLE);
}

/* Makes errors on the predefined communicators return, for CHECK_CLASS. */
static inline void return_errors(void)
{
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
}

/* Ends MPI: `return finish();` */
static inline int finish(void)
{
    OK(MPI_Finalize());
    return 0;
}

#endif
