/*
 * The table of contents of one bucket's rollups, which is stored in its slot 0.
 *
 * It says what each rollup was made from: which sources, a stamp of each one's facts, and which
 * symbols. A rollup is right for as long as the store still has those, whatever happened meanwhile
 * and whichever collector did it. So nothing has to be told that a rollup is stale.
 */
#pragma once

#include "collector/symbols/symbols.h"

#define MANIFEST_SLOT 0

/* Changes whenever a batch comes or goes. The stamp of a sum is the sum of its parts' stamps. */
uint64_t manifest_stamp(const struct tally_facts *facts);

/* A packed Summary or table. The checksum also tells it from one of another build of the bucket. */
struct manifest_blob {
	uint32_t slot;
	uint64_t checksum;
};

uint64_t manifest_checksum(const void *body, size_t size);

struct manifest_member {
	uint64_t source, stamp;
};

struct manifest_service {
	const char *name;
	struct manifest_blob blob;
};

/* The samples of one event of some sources. */
struct manifest_group {
	const char *event;
	struct manifest_blob whole;
	struct manifest_blob costs; /* see cost_table.h; in MANIFEST_SLOT if it has none */
	/* If not 0, it is the sum of that many groups before it, and its own arrays are empty. */
	size_t n_parts;
	GArray *members;  /* struct manifest_member */
	GArray *symbols;  /* struct symbol_version */
	GArray *services; /* struct manifest_service; empty if they were not kept apart */
	bool renamed;	  /* its symbols are no longer those in use. This is not stored */
};

typedef struct {
	unsigned tier;
	int64_t start_ns;
	uint64_t digest; /* of all its members, as groups.h has it */
	GPtrArray *groups;
	GStringChunk *text;
} Manifest;

Manifest *manifest_new(unsigned tier, int64_t start_ns);
void manifest_free(Manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Manifest, manifest_free)

struct manifest_group *manifest_add_group(Manifest *manifest, const char *event);

GBytes *manifest_pack(const Manifest *manifest);
/* NULL if it is damaged, or of another bucket or format. */
Manifest *manifest_unpack(const struct store_rollup *stored);

/*
 * store_rollups() for an array of ranges. Rollups can be done without, so damage is no failure: it
 * only ends the reading early.
 */
bool manifest_read_slots(Store *store, const struct store_query *query, const GArray *ranges,
			 store_rollup_fn each, void *context, GError **error);
/* Appends the ranges' sound manifests to `manifests`, which must free them. */
bool manifest_read(Store *store, const struct store_query *query, const GArray *ranges,
		   GPtrArray *manifests, GError **error);
/* Sets `renamed` in their groups. */
bool manifest_check_symbols(Symbols *symbols, const GPtrArray *manifests, int64_t deadline_ns,
			    GError **error);
