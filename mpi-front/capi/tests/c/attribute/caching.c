// Attributes are copied and deleted through their keys' functions, and objects have names.
// ranks: 1
// transports: shm
#include "check.h"

/* The values deleted so far, which are one letter each. */
static char deleted[16];
static int refusal = MPI_SUCCESS;

#define CALLBACKS(kind, Type)                                                                      \
    static int delete_##kind(Type object, int key, void *value, void *extra)                       \
    {                                                                                              \
        (void)object, (void)key;                                                                   \
        CHECK(extra == deleted);                                                                   \
        if (refusal == MPI_SUCCESS)                                                                \
            strncat(deleted, value, 1);                                                            \
        return refusal;                                                                            \
    }

CALLBACKS(comm, MPI_Comm)
CALLBACKS(type, MPI_Datatype)
CALLBACKS(win, MPI_Win)

/* Gives the copy the next letter. */
static int copy_next(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *flag)
{
    (void)comm, (void)key, (void)extra;
    *(char **)copy = (char *)value + 1;
    *flag = 1;
    return refusal;
}

static void expect_deleted(const char *letters)
{
    CHECK_STR(deleted, letters);
    deleted[0] = 0;
}

static char *value, name[MPI_MAX_OBJECT_NAME];
static int found, length;

static void communicators(void)
{
    MPI_Comm comm, copy;
    int next, kept, dropped;
    OK(MPI_Comm_create_keyval(copy_next, delete_comm, &next, deleted));
    OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, delete_comm, &kept, deleted));
    OK(MPI_Keyval_create(MPI_NULL_COPY_FN, delete_comm, &dropped, deleted));
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    OK(MPI_Comm_set_attr(comm, next, "x"));
    OK(MPI_Comm_set_attr(comm, next, "ab"));
    expect_deleted("x");
    OK(MPI_Comm_set_attr(comm, kept, "k"));
    OK(MPI_Attr_put(comm, dropped, "d"));
    OK(MPI_Comm_set_name(comm, "rows  "));
    OK(MPI_Comm_get_name(comm, name, &length));
    CHECK(strcmp(name, "rows") == 0 && length == 4);

    OK(MPI_Comm_dup(comm, &copy));
    OK(MPI_Comm_get_name(copy, name, &length));
    CHECK_STR(name, "");
    OK(MPI_Comm_get_attr(copy, next, &value, &found));
    CHECK(found && *value == 'b');
    OK(MPI_Attr_get(copy, dropped, &value, &found));
    CHECK(!found);
    OK(MPI_Comm_free(&copy));
    expect_deleted("kb");

    refusal = MPI_ERR_QUOTA;
    CHECK_CLASS(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_QUOTA);
    refusal = MPI_SUCCESS;
    CHECK_CLASS(MPI_Comm_set_attr(comm, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Type_set_attr(MPI_INT, kept, NULL), MPI_ERR_KEYVAL);

    OK(MPI_Attr_delete(comm, dropped));
    OK(MPI_Comm_delete_attr(comm, next));
    OK(MPI_Comm_set_attr(MPI_COMM_WORLD, next, "w"));
    OK(MPI_Comm_set_attr(MPI_COMM_SELF, next, "1"));
    OK(MPI_Comm_set_attr(MPI_COMM_SELF, dropped, "2"));
    // A freed key lasts while attributes have it.
    OK(MPI_Comm_free_keyval(&kept));
    OK(MPI_Keyval_free(&dropped));
    CHECK(kept == MPI_KEYVAL_INVALID && dropped == MPI_KEYVAL_INVALID);
    OK(MPI_Comm_free(&comm));
    expect_deleted("dak");
}

static void datatypes(void)
{
    MPI_Datatype copy, second;
    int key;
    OK(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_type, &key, deleted));
    OK(MPI_Type_set_attr(MPI_INT, key, "t"));
    OK(MPI_Type_dup(MPI_INT, &copy));
    OK(MPI_Type_dup(copy, &second));
    OK(MPI_Type_get_attr(second, key, &value, &found));
    CHECK(found && *value == 't');
    OK(MPI_Type_set_name(copy, "cell"));
    OK(MPI_Type_get_name(copy, name, &length));
    CHECK_STR(name, "cell");
    OK(MPI_Type_get_name(MPI_INT, name, &length));
    CHECK_STR(name, "MPI_INT");
    OK(MPI_Type_delete_attr(MPI_INT, key));
    OK(MPI_Type_free_keyval(&key));
    OK(MPI_Type_free(&copy));
    OK(MPI_Type_free(&second));
    expect_deleted("ttt");
}

static void windows(void)
{
    MPI_Win win;
    int key;
    OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, delete_win, &key, deleted));
    OK(MPI_Win_create(name, sizeof name, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_set_attr(win, key, "u"));
    OK(MPI_Win_get_attr(win, key, &value, &found));
    CHECK(found && *value == 'u');
    OK(MPI_Win_delete_attr(win, key));
    OK(MPI_Win_set_attr(win, key, "v"));
    OK(MPI_Win_set_name(win, "halo"));
    OK(MPI_Win_get_name(win, name, &length));
    CHECK_STR(name, "halo");
    OK(MPI_Win_free_keyval(&key));
    OK(MPI_Win_free(&win));
    expect_deleted("uv");
}

int main(void)
{
    start();
    return_errors();
    communicators();
    datatypes();
    windows();
    finish();
    expect_deleted("21w");
    return 0;
}
