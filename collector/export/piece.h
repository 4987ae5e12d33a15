/*
 * A piece is one source's data over a short range that has one resolution. An export reads one
 * piece at a time and then writes it, so its memory does not grow with the selection, and a slow
 * client keeps nothing open in the store.
 */
#pragma once

#include "collector/export/writer.h"

struct piece {
	struct export_output *output;
	/* Its query has the piece's range and source, no event, and the resolution as its step. */
	const Selection *selection;
	const struct store_source *source;
	GHashTable *sampled_cgroups; /* see piece_note_cgroup() */
	GArray *facts;		     /* struct store_facts, in order of bucket and position */
	GStringChunk *text;
};

/* Reads the facts, and writes the piece from raw batches if `has_raw` and they are all there. */
bool piece_write(struct piece *piece, bool has_raw, GError **error);

/* The selection's events, and the cgroups' accounts that its audit holds them against. */
bool export_has_event(const Selection *selection, const char *event);
/* For each selected label set. It fills a set that has direct keys. */
void piece_note_cgroup(GHashTable *sampled_cgroups, const struct store_series_facts *row);
/* False unless the facts of a label set are exported. Else it fills `values` for the writer. */
bool piece_label_values(const struct piece *piece, const char *event, const char **values,
			const struct tally_label_set *labels);

/* Each in the file of its name. The first sets `written` unless raw batches are missing. */
bool raw_write(const struct piece *piece, bool *written, GError **error);
bool summed_write(const struct piece *piece, GError **error);
