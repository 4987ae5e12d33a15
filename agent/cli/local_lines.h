/*
 * Source lines from the debug info on this machine. They are read by running addr2line, as perf
 * does it, so that the agent that stays on every host maps no DWARF library.
 */
#pragma once

#include "tally/profile/batches.h"

typedef struct LocalLines LocalLines;

/* Unless lines are `required`, a machine without addr2line gives none and says so. */
LocalLines *local_lines_new(bool required);
void local_lines_free(LocalLines *lines);

/* Notes the addresses that will be asked about. */
void local_lines_add_batch(LocalLines *lines, const TallyBatch *batch);
/*
 * Finds each file by its build ID: among `paths`, which are files and folders, and in the system's
 * places. Logs those that have no debug info.
 */
bool local_lines_read(LocalLines *lines, char *const *paths, GError **error);
struct tally_line_source local_lines_source(LocalLines *lines);
