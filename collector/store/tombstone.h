/*
 * A tombstone is the durable record that some sources' data is to be erased. It is written before
 * anything is erased, so that any collector can finish the work after a crash. Afterwards it keeps
 * repeats of the erased batches out, and lets answers say that data is gone. It holds no name and
 * no label, only their hashes.
 */
#pragma once

#include "collector/store/source.h"

#define TOMBSTONE_KIND "tombstones"
#define TOMBSTONE_SOURCES_KIND "tombstone-sources"
#define TOMBSTONE_KEY_BYTES 24
/* Later than any window, with room to round it up. */
#define FOR_EVER_NS (INT64_MAX / 2)

/* These two enums are stored. */
enum tombstone_cause {
	TOMBSTONE_DELETION, /* an admin asked for it */
	TOMBSTONE_IMPORT,   /* an import that is not stored whole */
	TOMBSTONE_EVICTION, /* sources that make room for newer ones */
	TOMBSTONE_EVICTED,  /* what is remembered of all the evictions from one host */
};

enum tombstone_state {
	TOMBSTONE_STAGED,   /* the import is still being stored, and is hidden from queries */
	TOMBSTONE_ERASING,  /* answers may still have some of the data */
	TOMBSTONE_PURGING,  /* its names are being erased, and its space given back */
	TOMBSTONE_SETTLING, /* other collectors' writes may be under way, so it is erased again */
	TOMBSTONE_DONE,
};

struct erased_source {
	uint64_t id;
	int64_t from_ns, to_ns;		/* the windows that start in this range are erased */
	int64_t gap_from_ns, gap_to_ns; /* the part of the range in which it had data */
	uint64_t host, capture;		/* by tombstone_hash(); 0 stands for any */
	bool imported;
	GBytes *labels; /* see erased_source_of(); NULL if only the host and capture are known */
};

typedef struct Tombstone {
	char key[TOMBSTONE_KEY_BYTES];
	enum tombstone_cause cause;
	enum tombstone_state state;
	int64_t made_ns, changed_ns;	/* when it was made, and when its state last changed */
	int64_t gap_from_ns, gap_to_ns; /* around the gaps of all its sources */
	int64_t to_ns;			/* it is of no use once all data before this has expired */
	uint64_t n_sources;
	GArray *sources; /* struct erased_source, in order of id; never changed once it is saved */
} Tombstone;

/* One with a random key and no sources. */
Tombstone *tombstone_new(enum tombstone_cause cause, enum tombstone_state state);
void tombstone_free(Tombstone *tombstone);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tombstone, tombstone_free)

/* Never 0. */
uint64_t tombstone_hash(const char *text);
/* Sets all but the times. The caller owns `labels`. */
struct erased_source erased_source_of(const Source *source);
/* False if the query's captures or selector certainly do not select the source. */
bool erased_source_may_match(const struct erased_source *source, const struct store_query *query);

/* Takes the source's `labels`. */
void tombstone_add(Tombstone *tombstone, const struct erased_source *source);
const struct erased_source *tombstone_find(const Tombstone *tombstone, uint64_t source_id);

/*
 * A tombstone is stored as a small document that is read often, and as others that list its sources
 * and are read once.
 */
bool tombstone_save(Tombstone *tombstone, Store *store, GError **error);
bool tombstone_save_state(const Tombstone *tombstone, enum tombstone_state state, Store *store,
			  GError **error);
bool tombstone_remove(const Tombstone *tombstone, Store *store, GError **error);
/* Reads a document of TOMBSTONE_KIND. The result has no `sources` yet. */
Tombstone *tombstone_unpack(const struct store_document *document, GError **error);
/* If it then has fewer than `n_sources`, saving it was cut short and it does not count. */
bool tombstone_read_sources(Tombstone *tombstone, Store *store, GError **error);
