/* The commands that need no daemon. Each takes its own name as argv[0], and returns the status. */
#pragma once

#include "tally/base/error.h"

#define EXIT_USAGE 2
#define EXIT_NOT_SOUND 3 /* with --strict */
#define EXIT_REGRESSED 4 /* from diff */

int stat_main(char **argv);
int record_main(char **argv);
int report_main(char **argv);
int diff_main(char **argv);
int list_main(char **argv);
int doctor_main(char **argv);
