/* Keeps a source whose figures no machine could have measured from drowning all the others. */
#pragma once

#include "collector/query/source_list.h"

/*
 * Leaves such sources out of the selection, unless it has only one host or nothing plausible.
 * So each can still be seen by selecting its host alone.
 */
void plausible_keep_only(Selection *selection, SourceList *sources);
