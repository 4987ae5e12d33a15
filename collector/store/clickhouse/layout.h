/*
 * How a database is spread over servers, and the proof that it still is. Any thread.
 *
 * A query cannot tell a shard that was emptied or taken away from one with nothing to say, and a
 * row counts once only while its key picks the same shard. So each shard holds a witness, and the
 * schema's version is stored with the weights of the shards that it was made for.
 */
#pragma once

#include "collector/store/clickhouse/select.h"

typedef struct {
	unsigned servers, replicas; /* in all, and in each shard */
	GString *weights;	    /* of the shards in order, as "1, 1" */
	GArray *keys;		    /* a uint64_t that picks each shard that takes rows */
} ChLayout;

/* As ClickHouse has `cluster` configured now. Without one, it is a single server. */
ChLayout *ch_layout_read(ChClient *client, const char *cluster, GError **error);
void ch_layout_free(ChLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChLayout, ch_layout_free)

#define CH_SCHEMA_VERSION 2

/* Records this version, once its tables all exist. Collectors of an older one then stop. */
bool ch_layout_record(const ChLayout *layout, ChClient *client, const char *cluster,
		      GError **error);

/* The versions of the schema that a database has had. Both are 0 if it was never completed. */
struct ch_versions {
	unsigned first, latest;
};

/* Fails if it has a newer version than ours, or is not spread as it was made. */
bool ch_layout_inspect(ChClient *client, const char *cluster, struct ch_versions *versions,
		       GError **error);
/* Also fails unless it has our version. The error is always one that makes an agent try again. */
bool ch_layout_check(ChClient *client, const char *cluster, GError **error);
