/*
 * A store on a scratch folder, beside a naive model of what it must answer. The store is
 * ClickHouse if TALLY_TEST_CLICKHOUSE holds a server's URL, and otherwise SQLite.
 */
#pragma once

#include "collector/store/store.h"
#include "tests/unit/collector/recipe.h"

#define MINUTE (60 * NS_PER_S)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct rig {
	struct store_options options;
	Store *store;
	int64_t now_ns;	   /* starts at the real time; a test moves it on */
	GHashTable *model; /* the batches that the store has acknowledged */
	bool migrated;	   /* so some of them have no facts by label set */
};

/* cmocka's setup and teardown. The store is open, with the collector's default retention. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Closes the store if it is open, and opens it with the options as they now are. */
void rig_reopen(struct rig *rig);
/* Adds to the model alone. */
void rig_expect(struct rig *rig, const struct recipe *recipe);
/* Adds to the store, and to the model if it is stored. A refusal's reason is put in `error`. */
Tally__Outcome rig_put(struct rig *rig, const struct recipe *recipe, GError **error);
/* Maintains until nothing more is due. */
void rig_settle(struct rig *rig);

/* A planned query for cpu-clock. */
struct store_query rig_query(struct rig *rig, int64_t from_ns, int64_t to_ns, int64_t step_ns);
/* The store's stacks as sorted lines of "values|bucket|stack samples weight". */
char *rig_stacks(struct rig *rig, const struct store_query *query, const char *const *by,
		 bool with_tree);
/* The store's facts, and those of its label sets, as sorted lines. */
char *rig_facts(struct rig *rig, const struct store_query *query);
char *rig_series_facts(struct rig *rig, const struct store_query *query);
/* Fails unless the store's stacks and facts, also by label set, are the model's. */
void rig_check(struct rig *rig, const struct store_query *query, const char *const *by);
/* The same for all that is retained. */
void rig_check_all(struct rig *rig);

/* One step of maintenance, by a clock that is beyond doubt. */
static inline bool store_maintain(Store *store, int64_t now_unix_ns, bool *more, GError **error)
{
	return store_maintain_by(store, &(struct store_clock){ now_unix_ns, now_unix_ns }, more,
				 error);
}
