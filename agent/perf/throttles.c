#include "agent/perf/throttles.h"

#include "tally/wire/batch.h"

/* The longest scheduler tick, at CONFIG_HZ=100. */
#define TICK_NS (10 * NS_PER_MS)

/* The latest throttle of one CPU. The time from `since_ns` to `until_ns` is in no total yet. */
struct throttle {
	uint64_t since_ns, until_ns;
	bool awaits_sample, idle;
};

struct Throttles {
	GArray *by_cpu; /* of struct throttle; the first is for records that name no CPU */
	struct throttle_totals totals;
};

Throttles *throttles_new(void)
{
	Throttles *throttles = g_new0(Throttles, 1);

	throttles->by_cpu = g_array_new(false, true, sizeof(struct throttle));
	return throttles;
}

void throttles_free(Throttles *throttles)
{
	if (!throttles)
		return;
	g_array_unref(throttles->by_cpu);
	g_free(throttles);
}

static struct throttle *throttle_of(Throttles *throttles, int32_t cpu)
{
	unsigned slot = cpu >= 0 && cpu < TALLY_MAX_CPUS ? cpu + 1 : 0;

	if (slot >= throttles->by_cpu->len)
		g_array_set_size(throttles->by_cpu, slot + 1);
	return &g_array_index(throttles->by_cpu, struct throttle, slot);
}

static void advance(Throttles *throttles, struct throttle *throttle, uint64_t now_ns)
{
	uint64_t end_ns = MIN(now_ns, throttle->until_ns);

	if (end_ns <= throttle->since_ns)
		return;
	if (throttle->idle)
		throttles->totals.idle_ns += end_ns - throttle->since_ns;
	else
		throttles->totals.duration_ns += end_ns - throttle->since_ns;
	throttle->since_ns = end_ns;
}

void throttles_add(Throttles *throttles, const struct record *record)
{
	struct throttle *throttle = throttle_of(throttles, record->cpu);

	advance(throttles, throttle, record->time_ns);
	*throttle = (struct throttle){ 0 };
	if (record->type != PERF_RECORD_THROTTLE)
		return;
	/* If it outlasts a tick, then its task has left the CPU, or the CPU has gone idle. */
	*throttle = (struct throttle){ record->time_ns, record->time_ns + TICK_NS, true };
	throttles->totals.count++;
}

void throttles_see_sample(Throttles *throttles, int32_t cpu, bool idle)
{
	struct throttle *throttle = throttle_of(throttles, cpu);

	if (throttle->awaits_sample && idle) {
		throttle->idle = true;
		throttle->until_ns = UINT64_MAX;
		throttles->totals.count--;
	}
	throttle->awaits_sample = false;
}

void throttles_advance(Throttles *throttles, uint64_t now_ns)
{
	for (unsigned i = 0; i < throttles->by_cpu->len; i++)
		advance(throttles, &g_array_index(throttles->by_cpu, struct throttle, i), now_ns);
}

struct throttle_totals throttles_take(Throttles *throttles)
{
	struct throttle_totals totals = throttles->totals;

	/* A throttle that has been reported cannot be taken back. */
	for (unsigned i = 0; i < throttles->by_cpu->len; i++)
		g_array_index(throttles->by_cpu, struct throttle, i).awaits_sample = false;
	throttles->totals = (struct throttle_totals){ 0 };
	return totals;
}
