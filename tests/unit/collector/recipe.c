#include "tests/unit/collector/recipe.h"

#include "tally/wire/builder.h"
#include "tests/support/unit.h"

static bool has_role(const struct recipe *recipe)
{
	return !recipe->released && recipe->host % 3 == 2;
}

static void declare_labels(TallyBuilder *builder, const struct recipe *recipe)
{
	const char *role = recipe->released || has_role(recipe) ? NULL : "role";

	tally_builder_declare_labels(
		builder, (const char *[]){ "comm", recipe->services ? "service_name" : "cgroup",
					   "unit", "container", "pod", role, NULL });
}

/* Samples have the first three. */
static uint32_t add_label_set(TallyBuilder *builder, unsigned which)
{
	static const char *const values[][6] = { { "app", "/a", "a.service", NULL, NULL, "web" },
						 { "db", "/b", NULL, "c0ffee", "pod-1", "db" },
						 { "o'b\"\\\xff", "/a" },
						 { NULL, "/b", NULL, NULL, "pod-1", "web" } };

	return tally_builder_add_label_set(builder, values[which]);
}

static void add_count(TallyBuilder *builder, GRand *random, unsigned reading, uint32_t label_set)
{
	uint64_t count = g_rand_int(random), turns = g_rand_int_range(random, 1, 3);

	tally_builder_add_count(builder, reading,
				&(struct tally_count){ label_set, count, 10 * NS_PER_S,
						       10 * NS_PER_S / turns, count * turns });
}

static void add_accounts(TallyBuilder *builder, GRand *random, unsigned n_cgroups)
{
	for (unsigned account = 0; n_cgroups && account < 6; account++) {
		g_autofree char *event = g_strdup_printf("account-%u", account);

		tally_builder_add_reading(builder, event)->group = (4 + account) / 2;
		for (unsigned i = 0; i < n_cgroups; i++) {
			g_autofree char *cgroup = g_strdup_printf("/many/%u", i);

			add_count(builder, random, 4 + account,
				  tally_builder_add_label_set(builder,
							      (const char *[6]){ NULL, cgroup }));
		}
	}
}

static void add_row(TallyBuilder *builder, GRand *random, const struct recipe *recipe,
		    unsigned reading)
{
	static const Tally__Ending endings[] = { TALLY_ENDING(ROOT),	TALLY_ENDING(ROOT),
						 TALLY_ENDING(ROOT),	TALLY_ENDING(MISSING),
						 TALLY_ENDING(NO_RULE), TALLY_ENDING(DEPTH) };
	uint32_t locations[4], depth = g_rand_int_range(random, 0, 5);
	struct tally_sample sample;

	for (uint32_t i = 0; i < depth; i++) {
		uint64_t which = g_rand_int_range(random, 0, recipe->vocabulary ?: 12);
		g_autofree char *name = g_strdup_printf("f%u", (unsigned)which);
		struct tally_function function = { TALLY_FILE(USER), "abcd", "app", which * 256,
						   which % 5 ? name : "" };

		if (!recipe->released && which % 4 == 3)
			function = (struct tally_function){ TALLY_FILE(PYTHON),
							    "",
							    "python3",
							    0,
							    name,
							    which % 8 == 3 ? "a.py" : "b.py",
							    which };
		locations[i] = tally_builder_add_location(
			builder, 0, &function, function.start + g_rand_int_range(random, 0, 3));
	}
	sample.node = tally_builder_add_stack(builder, locations, depth);
	sample.label_set = add_label_set(builder, g_rand_int(random) % 3);
	sample.cpu = g_rand_int_range(random, -1, 3) * 40 % 79;
	sample.cpu = MAX(sample.cpu, -1);
	sample.ending = endings[g_rand_int(random) % G_N_ELEMENTS(endings)];
	sample.count = recipe->period ? 1 : g_rand_int_range(random, 1, 200);
	sample.weight = sample.count * (recipe->period ?: 100);
	if (g_rand_int(random) % 4 == 0)
		sample.weight += g_rand_int_range(random, -50, 500);
	assert_true(tally_builder_add_sample(builder, reading, &sample));
}

TallyBatch *recipe_bake(const struct recipe *recipe)
{
	static const char *const events[] = { "context-switches", "cpu-clock", "page-faults",
					      "cpu-clock" };
	g_autoptr(GRand) random = g_rand_new_with_seed(recipe->host * 100003 + recipe->sequence);
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	g_autofree char *host = g_strdup_printf("host-%u", recipe->host);
	uint32_t agent[4] = { recipe->host, 1 }, run[4] = { recipe->host, 2, recipe->run };
	Tally__Label zone = TALLY__LABEL__INIT, role = TALLY__LABEL__INIT,
		     *labels[] = { &zone, &role };
	Tally__HostState state = TALLY__HOST_STATE__INIT;
	g_autoptr(GBytes) packed = NULL;
	Tally__Batch *message;
	TallyBatch *batch;

	declare_labels(builder, recipe);
	for (unsigned i = 0; i < G_N_ELEMENTS(events); i++) {
		Tally__Reading *reading = tally_builder_add_reading(builder, events[i]);

		reading->group = i / 2;
		reading->flags = TALLY_FLAG(OPENED) | (i ? TALLY_FLAG(SAMPLED) : 0);
		reading->count = reading->estimate = g_rand_int(random);
		reading->enabled_ns = reading->running_ns = 10 * NS_PER_S;
		reading->lost = g_rand_int_range(random, 0, 3);
		for (unsigned row = 0; i && row < (i == 1 ? recipe->rows : 2); row++)
			add_row(builder, random, recipe, i);
	}
	for (unsigned i = 0; !recipe->released && i < 4; i++)
		add_count(builder, random, i % 2, add_label_set(builder, i / 2 * 3));
	add_accounts(builder, random, recipe->cgroups);
	if (recipe->unit) {
		tally_builder_reading(builder, 2)->weight_unit = tally_bytes(recipe->unit);
		tally_builder_reading(builder, 2)->aggregation = TALLY_AGGREGATION(LEVEL);
	}
	message = tally_builder_finish(builder);
	message->imported = recipe->imported;
	message->version = TALLY_WIRE_VERSION;
	message->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, (uint8_t *)agent };
	message->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, (uint8_t *)run };
	message->sequence = message->window = recipe->sequence;
	message->host = tally_bytes(host);
	message->capture = tally_bytes(recipe->capture ?: "default");
	message->start_unix_ns = recipe->start_ns;
	message->duration_ns = 10 * NS_PER_S;
	message->last = recipe->last;
	zone.name = tally_bytes("zone");
	zone.value = tally_bytes(recipe->host % 2 ? "b" : "a");
	role.name = tally_bytes("role");
	role.value = tally_bytes("web");
	message->labels = labels;
	message->n_labels = 1 + has_role(recipe);
	state.cpus = recipe->sequence % 100 + 1;
	state.kernel = tally_bytes("6.1");
	message->state = &state;
	packed = recipe->stub ? tally_batch_pack_stub(message) : tally_batch_pack(message);
	batch = tally_batch_decode(packed, NULL);
	assert_non_null(batch);
	return batch;
}
