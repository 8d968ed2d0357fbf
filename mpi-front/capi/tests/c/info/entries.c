// Info objects keep their entries in order, also outside MPI_Init, and describe the process.
// transports: shm
#include "value.h"

static void entries(void)
{
    MPI_Info info = info_with("first", "1"), copy;
    char key[MPI_MAX_INFO_KEY], value[8] = "unset";
    int number, found;
    OK(MPI_Info_set(info, "second", "a long value"));
    OK(MPI_Info_set(info, "first", "one"));
    OK(MPI_Info_dup(info, &copy));
    OK(MPI_Info_delete(info, "first"));
    CHECK_STR(value_of(info, "first"), "(absent)");
    CHECK_STR(value_of(copy, "first"), "one");
    OK(MPI_Info_get_nkeys(copy, &number));
    CHECK_EQ(number, 2);
    OK(MPI_Info_get_nthkey(copy, 1, key));
    CHECK_STR(key, "second");
    OK(MPI_Info_get_valuelen(info, "second", &number, &found));
    CHECK(found && number == 12);
    number = 0;
    OK(MPI_Info_get_string(info, "second", &number, value, &found));
    CHECK(found && number == 13 && strcmp(value, "unset") == 0);
    OK(MPI_Info_get(info, "second", 6, value, &found));
    CHECK_STR(value, "a long");
    OK(MPI_Info_free(&info));
    OK(MPI_Info_free(&copy));
    CHECK(info == MPI_INFO_NULL);
}

static void refusals(void)
{
    MPI_Info info = info_with("key", "value"), environment = MPI_INFO_ENV;
    static char lengthy[MPI_MAX_INFO_VAL + 2];
    memset(lengthy, 'x', sizeof lengthy - 1);
    CHECK_CLASS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, lengthy, "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "key", lengthy), MPI_ERR_INFO_VALUE);
    CHECK_CLASS(MPI_Info_delete(info, "other"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_get_nthkey(info, 1, lengthy), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Info_free(&environment), MPI_ERR_INFO);
    CHECK_STR(value_of(info, "key"), "value");
    OK(MPI_Info_free(&info));
}

int main(int argc, char **argv)
{
    char *words[] = {"solver", "-a", "b"};
    MPI_Info info;
    OK(MPI_Info_create_env(LENGTH(words), words, &info));
    CHECK_STR(value_of(info, "command"), "solver");
    CHECK_STR(value_of(info, "argv"), "-a b");
    OK(MPI_Info_free(&info));
    entries();
    // A look before MPI_Init must not hide what is known afterwards.
    CHECK_STR(value_of(MPI_INFO_ENV, "command"), argv[argc - 1]);
    start();
    CHECK_STR(value_of(MPI_INFO_ENV, "maxprocs"), "2");
    CHECK_STR(value_of(MPI_INFO_ENV, "thread_level"), "MPI_THREAD_SINGLE");
    return_errors();
    refusals();
    finish();
    entries();
    return 0;
}
