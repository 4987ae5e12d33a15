/* Makes an event of each column of a pprof file that was pushed. */
#pragma once

#include "collector/ingest/push.h"
#include "tally/base/json.h"

/* The label by which a sender says whether its columns are totals since its process began. */
#define CUMULATIVE_LABEL "__delta__"

enum cumulative { CUMULATIVE_NONE, CUMULATIVE_ALLOCATIONS, CUMULATIVE_ALL };

/* What came with the file. */
struct pushed_pprof {
	/* Its sender and id. A time or a duration that is set here wins over the file's. */
	struct push_profile profile;
	const char *name;     /* of its profile type, such as "memory"; NULL to go by its columns */
	const json_t *config; /* sample_type_config, or NULL */
	enum cumulative cumulative;
};

/* `file` may be gzipped. */
bool columns_add(Push *push, const struct pushed_pprof *pushed, GBytes *file, GError **error);
/* The event of a column, in a profile whose type has no name. */
char *columns_event(const char *column);
