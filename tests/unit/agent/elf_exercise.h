#pragma once

#include <glib.h>

/* Asks of a file all that the agent would, and aborts on a senseless answer. Counts the names. */
unsigned elf_exercise(GBytes *file);
