// Programs as text: a step is a call's name and `field=value` words, and ends with `;` or the line.
#include "random.h"

#include <ctype.h>
#include <strings.h>

#define FIELD(name, choices) {#name, offsetof(Step, name), choices}
static const struct {
    const char *name;
    size_t offset;
    const char *choices;
} FIELDS[] = {
    FIELD(comm, COMM_NAMES),
    FIELD(form, FORM_NAMES),
    FIELD(item, ITEM_NAMES),
    FIELD(layout, LAYOUT_NAMES),
    FIELD(other_layout, LAYOUT_NAMES),
    FIELD(count, NULL),
    FIELD(op, OP_NAMES),
    FIELD(root, NULL),
    FIELD(in_place, NULL),
    FIELD(repeat, NULL),
    FIELD(defer, NULL),
    FIELD(completion, COMPLETION_NAMES),
    FIELD(match, MATCH_NAMES),
    FIELD(flavor, FLAVOR_NAMES),
    FIELD(epoch, EPOCH_NAMES),
    FIELD(write, ACCESS_NAMES),
    FIELD(read, ACCESS_NAMES),
    FIELD(salt, NULL),
};
enum { FIELD_COUNT = sizeof FIELDS / sizeof *FIELDS };

uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t x = (a ^ a >> 29) * 0x9e3779b97f4a7c15 + b + 1;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

int detail(const Step *step, int question, int a, int b, int limit)
{
    return step->salt ? mix(mix(mix(step->salt, question), a), b) % limit : 0;
}

bool is_reduction(int call)
{
    return call >= REDUCE && call <= REDUCE_LOCAL;
}

bool is_one_sided(int call)
{
    return call >= PUT && call <= COMPARE_AND_SWAP;
}

// Whether the standard allows the step.
bool is_correct(const Step *step)
{
    int call = step->call, op = step->op;
    if (call >= NEIGHBOR_ALLGATHER && call <= NEIGHBOR_ALLTOALLW)
        return step->comm >= GRID && step->comm <= GRAPH;
    if (step->comm == INTER && (step->in_place || call == SCAN || call == EXSCAN ||
                                call == REDUCE_SCATTER || call >= FUNNEL))
        return false;
    if (is_reduction(call))
        return is_defined(op, step->item) && step->other_layout == PLAIN &&
               (op >= KEEP_LARGER || (op < REPLACE && step->layout == PLAIN));
    if (call == FILE_ACCESS)
        return step->other_layout < UNORDERED &&
               (step->write >= ORDERED) == (step->read >= ORDERED);
    if (!is_one_sided(call))
        return true;
    if (step->flavor == SHARED && step->comm != NODE)
        return false;
    if (call == PUT || call == GET)
        return true;
    if (call >= FETCH_AND_OP && (step->layout || step->other_layout || step->count != 1))
        return false;
    if (call == COMPARE_AND_SWAP)
        return step->item <= BOOL;
    return step->item < PADDED && op < KEEP_LARGER && is_defined(op, step->item) &&
           (op != NO_OP || call != ACCUMULATE);
}

static void print_choice(FILE *to, const char *choices, int index)
{
    while (index--)
        choices = strchr(choices, ' ') + 1;
    for (; *choices && *choices != ','; choices++)
        fputc(tolower(*choices), to);
}

static int find_choice(const char *choices, const char *word)
{
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, ",");
        if (length == strlen(word) && !strncasecmp(choices, word, length))
            return index;
        choices += length + strspn(choices + length, ", ");
    }
    return -1;
}

void print_step(FILE *to, const Step *step)
{
    print_choice(to, CALL_NAMES, step->call);
    for (int i = 0; i < FIELD_COUNT; i++) {
        int value = *(const int *)((const char *)step + FIELDS[i].offset);
        if (value == 0)
            continue;
        fprintf(to, " %s=", FIELDS[i].name);
        if (FIELDS[i].choices)
            print_choice(to, FIELDS[i].choices, value);
        else
            fprintf(to, "%d", value);
    }
    fputc('\n', to);
}

static bool parse_field(char *word, Step *step)
{
    char *text = strchr(word, '=');
    if (!text)
        return false;
    *text++ = 0;
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (strcmp(word, FIELDS[i].name))
            continue;
        char *rest = "";
        int value =
            FIELDS[i].choices ? find_choice(FIELDS[i].choices, text) : (int)strtol(text, &rest, 10);
        *(int *)((char *)step + FIELDS[i].offset) = value;
        return value >= 0 && !*rest;
    }
    return false;
}

bool parse_program(const char *text, Program *program)
{
    char *copy = strcpy(allocate(strlen(text) + 1), text), *lines, *words;
    bool is_good = true;
    program->length = 0;
    for (char *line = strtok_r(copy, ";\n", &lines); line && is_good;
         line = strtok_r(NULL, ";\n", &lines)) {
        char *word = strtok_r(line, " ", &words);
        if (!word)
            continue;
        Step step = {.call = find_choice(CALL_NAMES, word)};
        is_good = step.call >= 0 && program->length < MOST_STEPS;
        while (is_good && (word = strtok_r(NULL, " ", &words)))
            is_good = parse_field(word, &step);
        is_good = is_good && is_correct(&step) && (step.call != FLOOD || program->length == 0);
        if (is_good)
            program->steps[program->length++] = step;
    }
    free(copy);
    return is_good;
}
