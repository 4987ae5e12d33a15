/* Lets symbols_missing name its files in an answer that reads no stacks of its own. */
#pragma once

#include "collector/query/answer.h"

/* Call it before answer_finish(). */
bool unnamed_files_read(Answer *answer, GError **error);
