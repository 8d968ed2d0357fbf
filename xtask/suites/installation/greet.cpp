#include "greet.c"
