/* Where an imported profile came from, which its file does not say and its batches must. */
#pragma once

#include "tally/profile/import.h"

/* Start with all zeros, and set the first four. The strings are borrowed. */
typedef struct {
	const char *host, *capture;
	int64_t start_unix_ns;
	uint8_t run_id[TALLY_ID_BYTES];
	/* Only of a pushed profile, which is one of many in its run: */
	uint64_t sequence; /* its batches follow this one. Never 0 */
	int64_t duration_ns;

	Tally__Label labels[TALLY_MAX_LABELS], *label_list[TALLY_MAX_LABELS];
	char *label_names[TALLY_MAX_LABELS + 1];
	size_t n_labels, n_batches;
} TallyOrigin;

void tally_origin_clear(TallyOrigin *origin);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyOrigin, tally_origin_clear)

/* `text` is NAME=VALUE. The label borrows from it. */
bool tally_origin_add_label(TallyOrigin *origin, const char *text, GError **error);
/* Finishes the import's next batch, and packs it. */
GBytes *tally_origin_pack(TallyOrigin *origin, const TallyImport *import, TallyBuilder *builder,
			  bool last);
