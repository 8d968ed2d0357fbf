// Classes, codes and strings: the standard's, those of failed calls, and the program's own.
// ranks: 1
// transports: shm
#include "check.h"

static const char *text_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    OK(MPI_Error_string(code, text, &length));
    CHECK_EQ(length, strlen(text));
    return text;
}

static int last_used(void)
{
    int *last, found;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found));
    CHECK(found);
    return *last;
}

static void additions(void)
{
    int class, code, before = last_used();
    OK(MPI_Add_error_class(&class));
    OK(MPI_Add_error_code(class, &code));
    CHECK(class > MPI_ERR_LASTCODE && code != class && before < class);
    CHECK_EQ(last_used(), class);
    CHECK_CLASS(code, class);
    CHECK_STR(text_of(code), "");
    OK(MPI_Add_error_string(code, "the mesh is inverted"));
    CHECK_STR(text_of(code), "the mesh is inverted");
    CHECK_CLASS(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Add_error_code(code, &code), MPI_ERR_ARG);
#ifndef ABI_OPENMPI
    CHECK_CLASS(MPI_Remove_error_class(class), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_code(code), MPI_ERR_ARG);
    OK(MPI_Remove_error_string(code));
    CHECK_STR(text_of(code), "");
    OK(MPI_Remove_error_code(code));
    OK(MPI_Remove_error_class(class));
    CHECK_EQ(last_used(), before);
    CHECK_CLASS(MPI_Error_class(code, &class), MPI_ERR_ARG);
#endif
}

int main(void)
{
    CHECK(strstr(text_of(MPI_ERR_TRUNCATE), "MPI_ERR_TRUNCATE"));
    start();
    return_errors();
    // More failures than there are distinct codes.
    for (int tag = -500; tag < -100; tag++) {
        char expected[40];
        int code = MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_WORLD);
        CHECK(code <= MPI_ERR_LASTCODE);
        CHECK_CLASS(code, MPI_ERR_TAG);
        snprintf(expected, sizeof expected, "MPI_Send: tag is %d", tag);
        CHECK(strstr(text_of(code), expected));
    }
    additions();
    return finish();
}
