/* Chooses which rollups of one bucket serve a part of a selection, and adds them up. */
#pragma once

#include "collector/store/rollup/blobs.h"
#include "collector/store/rollup/parts.h"
#include "collector/store/rollup/summary.h"

typedef struct Choice Choice;

/* `part` is of the manifest's bucket. All three must outlive the result. */
Choice *choice_new(const Manifest *manifest, Part *part, SummarySet *into);
void choice_free(Choice *choice);

void choice_want_blobs(const Choice *choice, Blobs *blobs);
/*
 * Adds what was chosen to the set, sets `served` if that was anything, and takes its sources out of
 * the part. Those that the tier below may serve instead are moved to `finer`.
 */
bool choice_add(Choice *choice, const Blobs *blobs, Part *finer, bool *served, GError **error);
/* Whether building the bucket again might let it serve more. Ask after choice_add(). */
bool choice_suspects_stale(const Choice *choice);
