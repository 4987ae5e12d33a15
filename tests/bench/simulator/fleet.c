#include "tests/bench/simulator/fleet.h"

#include <math.h>

#include "tally/wire/builder.h"

#define PERIOD_NS (NS_PER_S / 19)
#define THREAD_POOLS 3 /* of each program */
#define DRIFT_NS (3.0 * 3600 * NS_PER_S)

struct maker {
	const Pool *pool;
	TallyBuilder *builder;
	GRand *random;
	unsigned service;
	uint64_t samples;
	bool addresses;
	uint32_t *locations, *nodes; /* by the pool's frame and node; 0 until they are made */

	/* The service's own build of the file last asked for: */
	const struct tally_function *built;
	char build_id[TALLY_MAX_LABEL_BYTES], file[TALLY_MAX_LABEL_BYTES];
};

/* Libraries and the kernel are the same everywhere. */
static bool is_the_services_own(const struct tally_function *function)
{
	return function->kind == TALLY_FILE(USER) && !g_str_has_prefix(function->file, "lib") &&
	       !g_str_has_prefix(function->file, "ld-");
}

static void rebuild(struct maker *maker, const struct tally_function *function)
{
	if (maker->built && maker->built->file == function->file &&
	    maker->built->build_id == function->build_id)
		return;
	maker->built = function;
	g_snprintf(maker->build_id, sizeof(maker->build_id), "%s%04x", function->build_id,
		   maker->service);
	g_snprintf(maker->file, sizeof(maker->file), "%s-%u", function->file, maker->service);
}

static uint32_t add_location(struct maker *maker, const struct pool_frame *frame)
{
	struct tally_function function = frame->function;

	if (maker->service && is_the_services_own(&function)) {
		rebuild(maker, &frame->function);
		function.build_id = maker->build_id;
		function.file = maker->file;
	}
	return tally_builder_add_location(maker->builder, 0, &function, frame->address);
}

static uint32_t add_frame(struct maker *maker, uint32_t caller, uint32_t frame)
{
	if (!maker->addresses)
		frame = pool_frame(maker->pool, frame)->first;
	if (!maker->locations[frame])
		maker->locations[frame] = 1 + add_location(maker, pool_frame(maker->pool, frame));
	return tally_builder_add_frame(maker->builder, caller, maker->locations[frame] - 1);
}

static uint32_t add_recorded(struct maker *maker, uint32_t index)
{
	if (!maker->addresses)
		index = pool_node(maker->pool, index)->first;
	if (index && !maker->nodes[index]) {
		const struct pool_node *node = pool_node(maker->pool, index);

		maker->nodes[index] =
			add_frame(maker, add_recorded(maker, node->parent), node->frame);
	}
	return maker->nodes[index];
}

static uint32_t node_of(struct maker *maker, const struct pool_sample *sample)
{
	uint32_t node = add_recorded(maker, sample->node);

	for (size_t i = sample->n_frames; i-- > 0;)
		node = add_frame(maker, node, sample->frames[i]);
	return node;
}

/* How much of a program a host runs at a time, against the recording's share of it. */
static double bias(const struct fleet *fleet, uint64_t host, size_t program, int64_t at_ns)
{
	double of_service = sin((double)(host % fleet->services * 7 + program * 3));
	double phase = (double)(host * 13 + program * 5);

	return exp(0.5 * of_service + 0.3 * sin(phase + 2 * G_PI * (double)at_ns / DRIFT_NS));
}

/* Those of an agent's default capture. */
static const char *const label_names[] = {
	"comm",	    "cgroup", "unit",	      "container",	 "pod", "exe",
	"build_id", "thread", "service_name", "service_version", NULL
};

static void add_label_sets(struct maker *maker, const char *program, uint32_t *label_sets)
{
	const char *const threads[THREAD_POOLS] = { program, "worker", "io" };
	g_autofree char *service = g_strdup_printf("service-%u", maker->service);
	g_autofree char *unit = g_strconcat(service, ".service", NULL);
	g_autofree char *cgroup = g_strconcat("/system.slice/", unit, NULL);
	g_autofree char *build = g_strconcat(service, program, NULL);
	g_autofree char *build_id = g_compute_checksum_for_string(G_CHECKSUM_SHA1, build, -1);

	for (size_t i = 0; i < THREAD_POOLS; i++)
		label_sets[i] = tally_builder_add_label_set(
			maker->builder,
			(const char *[]){ program, cgroup, unit, NULL, NULL, program, build_id,
					  threads[i], service, "1.0" });
}

/* Each pool of threads runs stacks of its own. */
static unsigned thread_pool_of(const struct maker *maker, const struct pool_sample *sample)
{
	return pool_node(maker->pool, sample->node)->first % THREAD_POOLS;
}

static void add_samples(struct maker *maker, const struct fleet *fleet, uint64_t host,
			int64_t at_ns)
{
	double all = 0, so_far = 0, dither = g_rand_double(maker->random);
	uint64_t n = 0;

	for (size_t i = 0; i < pool_programs(maker->pool); i++)
		all += pool_program_samples(maker->pool, i) * bias(fleet, host, i, at_ns);
	for (size_t i = 0; i < pool_programs(maker->pool); i++) {
		uint32_t label_sets[THREAD_POOLS];

		add_label_sets(maker, pool_program_name(maker->pool, i), label_sets);
		so_far += pool_program_samples(maker->pool, i) * bias(fleet, host, i, at_ns);
		for (; n + dither < so_far / all * maker->samples; n++) {
			struct pool_sample drawn;

			pool_draw(maker->pool, i, maker->random, &drawn);
			tally_builder_add_sample(
				maker->builder, 0,
				&(struct tally_sample){
					.node = node_of(maker, &drawn),
					.label_set = label_sets[thread_pool_of(maker, &drawn)],
					.cpu = g_rand_int(maker->random) % fleet->cpus,
					.ending = drawn.ending,
					.count = 1,
					.weight = PERIOD_NS });
		}
	}
}

/* The events of the always-on capture on a host with a PMU, and their counts for each sample. */
static const struct {
	const char *name;
	unsigned group;
	double count;
} events[] = {
	{ "cpu-clock", 0, PERIOD_NS }, { "context-switches", 1, 40 }, { "page-faults", 2, 900 },
	{ "cycles", 3, 1.5e8 },	       { "instructions", 3, 2e8 },    { "cache-misses", 3, 3e5 },
	{ "branch-misses", 3, 9e5 },
};

static void add_readings(struct maker *maker, const struct fleet *fleet, int64_t duration_ns)
{
	for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
		Tally__Reading *reading = tally_builder_add_reading(maker->builder, events[i].name);
		double noise = i ? g_rand_double_range(maker->random, 0.9, 1.1) : 1;

		reading->group = events[i].group;
		reading->flags = TALLY_FLAG(OPENED) | (i ? 0 : TALLY_FLAG(SAMPLED));
		reading->count = reading->estimate = events[i].count * maker->samples * noise;
		reading->instances = fleet->cpus;
		reading->pending_bound = i ? 0 : fleet->cpus * PERIOD_NS;
		reading->enabled_ns = reading->running_ns =
			fleet->cpus * duration_ns + g_rand_int(maker->random) % 100000;
	}
}

static GBytes *pack(const struct fleet *fleet, uint64_t host, const struct window *window,
		    Tally__Batch *message)
{
	g_autofree char *name = g_strdup_printf("host-%05u", (unsigned)host);
	g_autofree char *service =
		g_strdup_printf("service-%u", (unsigned)(host % fleet->services));
	uint64_t agent[] = { host, fleet->seed }, run[] = { host, fleet->start_ns ^ fleet->seed };
	Tally__Label label = TALLY__LABEL__INIT, *labels = &label;
	Tally__HostState state = TALLY__HOST_STATE__INIT;

	message->version = TALLY_WIRE_VERSION;
	message->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, (uint8_t *)agent };
	message->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, (uint8_t *)run };
	message->sequence = message->window = window->number + 1;
	message->host = tally_bytes(name);
	message->capture = tally_bytes("default");
	message->start_unix_ns = window->start_ns;
	message->duration_ns = window->duration_ns;
	label.name = tally_bytes("service");
	label.value = tally_bytes(service);
	message->labels = &labels;
	message->n_labels = 1;
	state.cpus = fleet->cpus;
	state.busy_ns =
		MIN(fleet_samples(fleet, window) * PERIOD_NS, fleet->cpus * window->duration_ns);
	message->state = &state;
	return tally_batch_pack(message);
}

GBytes *fleet_batch(const struct fleet *fleet, const Pool *pool, uint64_t host,
		    const struct window *window, u128 *weight)
{
	g_autoptr(GRand) random =
		g_rand_new_with_seed_array((uint32_t[]){ fleet->seed, host, window->number }, 3);
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	g_autofree uint32_t *locations = g_new0(uint32_t, pool_frames(pool));
	g_autofree uint32_t *nodes = g_new0(uint32_t, pool_nodes(pool));
	struct maker maker = { .pool = pool,
			       .builder = builder,
			       .random = random,
			       .service = host % fleet->services,
			       .samples = fleet_samples(fleet, window),
			       .addresses = window->duration_ns == fleet->window_ns,
			       .locations = locations,
			       .nodes = nodes };

	tally_builder_declare_labels(builder, label_names);
	add_readings(&maker, fleet, window->duration_ns);
	add_samples(&maker, fleet, host, window->start_ns - fleet->start_ns);
	*weight += tally_builder_reading(builder, 0)->kept_weight;
	return pack(fleet, host, window, tally_builder_finish(builder));
}
