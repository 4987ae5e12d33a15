/*
 * Profiles from rollups, held against those from every stack while the store changes under them.
 * The limits are tiny, so that a few batches are enough for every tier and for heavy pruning.
 */
#include "tests/support/unit.h"

#include "collector/query/profile.h"
#include "collector/store/deletion.h"
#include "collector/store/rollup/manifest.h"
#include "collector/store/rollup/rollups.h"
#include "collector/store/rollup/trim.h"
#include "tests/support/pruned.h"
#include "tests/unit/collector/store_rig.h"

#define HOSTS 6
#define LIMITS ((struct rollup_limits){ 4000, 1, 10000, 20, 60, 40000 })

__typeof__(symbols_versions) __wrap_symbols_versions;
__typeof__(symbols_answer) __wrap_symbols_answer, __real_symbols_answer;
__typeof__(store_stacks) __wrap_store_stacks, __real_store_stacks;

/* Version 0 names nothing. The others give some nameless functions names that others have. */
static unsigned symbols_version;
static unsigned n_stack_reads;

bool __wrap_symbols_versions(Symbols *symbols, struct symbol_version *files, size_t n_files,
			     int64_t deadline_ns, GError **error)
{
	for (size_t i = 0; i < n_files; i++)
		files[i].version = symbols_version;
	return true;
}

SymbolAnswers *__wrap_symbols_answer(Symbols *symbols, enum symbol_detail detail,
				     struct symbol_question *questions, size_t n_questions,
				     int64_t deadline_ns, GError **error)
{
	static const struct tally_source_frame frames[] = { { "f1", "" },
							    { "late", "" },
							    { "f2", "" } };
	SymbolAnswers *answers =
		__real_symbols_answer(NULL, detail, questions, n_questions, 0, error);

	for (size_t i = 0; symbols_version && i < n_questions; i++) {
		unsigned which = (questions[i].address / 256 + symbols_version) % 4;

		questions[i].n_frames = which < G_N_ELEMENTS(frames);
		questions[i].frames = frames + which;
	}
	return answers;
}

static void (*before_stacks)(void *context);
static void *before_stacks_context;

bool __wrap_store_stacks(Store *store, const struct store_query *query, const char *const *by,
			 TallyTree *tree, store_group_fn each, void *context, GError **error)
{
	void (*hook)(void *) = before_stacks;

	before_stacks = NULL;
	if (hook)
		hook(before_stacks_context);
	n_stack_reads++;
	return __real_store_stacks(store, query, by, tree, each, context, error);
}

typedef struct {
	struct rig *rig;
	GRand *random;
	Rollups *rollups;
	int64_t day_ns; /* the data is from 20 minutes before this midnight to 100 after */
	unsigned sequence, n_inexact;
} World;

static void world_clear(World *world)
{
	rollups_free(world->rollups);
	g_rand_free(world->random);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(World, world_clear)

static void succeed(bool done, GError **error)
{
	if (!done)
		fail_msg("%s", (*error)->message);
}

static unsigned pick(World *world, unsigned n)
{
	return g_rand_int_range(world->random, 0, n);
}

static int64_t pick_time(World *world)
{
	/* Few minutes, so that several batches share each. */
	static const int minutes[] = { -20, -11, -10, -1, 0, 1, 2, 10, 59, 60, 61, 99 };

	return world->day_ns + minutes[pick(world, G_N_ELEMENTS(minutes))] * MINUTE +
	       pick(world, 60) * NS_PER_S;
}

static void put(World *world, unsigned host, int64_t start_ns)
{
	struct recipe recipe = { host,
				 ++world->sequence,
				 start_ns,
				 40,
				 .vocabulary = 40,
				 .services = true,
				 .capture = host == HOSTS ? "other" : NULL };

	rig_put(world->rig, &recipe, NULL);
}

static void build(World *world)
{
	GError *error = NULL;
	bool more = true;

	for (unsigned steps = 0; more; steps++) {
		succeed(rollups_step(world->rollups, world->day_ns + 3 * DAY, &more, &error),
			&error);
		assert_true(steps < 10000);
	}
}

/* The store's clock is left alone, so the last midnight that has data after it has every tier. */
static World world_new(struct rig *rig, unsigned seed)
{
	World world = { rig, g_rand_new_with_seed(seed), rollups_new(rig->store, NULL, LIMITS),
			align_down(rig->now_ns - 2 * HOUR, DAY) };

	symbols_version = 0;
	for (unsigned i = 0; i < 20 * HOSTS; i++)
		put(&world, i % (HOSTS + 1), pick_time(&world));
	build(&world);
	return world;
}

static char *render_without_tree(const Profile *profile)
{
	struct tally_render render = { "cpu-clock", .audit = profile->answers->audit,
				       .whole = profile->wholes[SIDE_MAIN] };
	g_autoptr(json_t) costs = tally_costs_json(profile->stacks, &render);
	g_autoptr(json_t) summary = tally_costs_summary_json(profile->stacks, SIDE_MAIN, &render);
	g_autoptr(json_t) audit = tally_audit_write_json(render.audit);
	GString *out = g_string_new(NULL);

	tally_json_dump(out, costs, false);
	tally_json_dump(out, summary, false);
	tally_json_dump(out, audit, false);
	return g_string_free(out, false);
}

/* Returns how often the pruned answer had to read stacks. */
static unsigned compare(World *world, int64_t from_ns, int64_t to_ns, const char *match,
			const char *captures)
{
	struct query_context context = {
		world->rig->store, NULL, rollups_cache(world->rollups), HOUR, HOUR, 1024 * MIB
	};
	struct tally_digits from = tally_time_text(from_ns), to = tally_time_text(to_ns);
	struct selection_text text = { NULL, from.text, to.text, match, captures };
	GError *error = NULL;
	g_autoptr(Selection) one = selection_new(&context, &text, world->rig->now_ns, &error);
	g_autoptr(Selection) other = selection_new(&context, &text, world->rig->now_ns, &error);
	g_auto(Profile) exact = { 0 }, pruned = { 0 };
	g_autofree char *expected = NULL, *actual = NULL;

	succeed(one && other, &error);
	succeed(profile_query(&exact, one, NULL, &(struct profile_options){ 0 }, &error), &error);
	n_stack_reads = 0;
	succeed(profile_query(&pruned, other, NULL, &(struct profile_options){ .may_prune = true },
			      &error),
		&error);
	assert_true(!tally_profile_tree_error(exact.stacks, SIDE_MAIN, VALUE_WEIGHT));
	world->n_inexact += assert_pruned_from(pruned.stacks, exact.stacks);
	expected = render_without_tree(&exact);
	actual = render_without_tree(&pruned);
	assert_string_equal(actual, expected);
	return n_stack_reads;
}

static unsigned compare_days(World *world, const char *match)
{
	return compare(world, world->day_ns - DAY, world->day_ns + DAY, match, NULL);
}

static void compare_at_random(World *world)
{
	static const char *const matches[] = { NULL,
					       NULL,
					       NULL,
					       "zone=a",
					       "zone=b",
					       "service_name=/a",
					       "service_name!=/a,zone=b",
					       "service_name=~/.*",
					       "host!=host-3",
					       "host=host-1",
					       "comm=app",
					       "role=web",
					       "cpu=0" };
	static const int64_t grains[] = { NS_PER_S, MINUTE, 10 * MINUTE, HOUR, DAY };
	int64_t a_ns = pick_time(world), b_ns = pick_time(world);

	compare(world, align_down(MIN(a_ns, b_ns), grains[pick(world, G_N_ELEMENTS(grains))]),
		align_up(MAX(a_ns, b_ns) + 1, grains[pick(world, G_N_ELEMENTS(grains))]),
		matches[pick(world, G_N_ELEMENTS(matches))],
		pick(world, 4) ? NULL : "default,other");
}

static void delete_host(World *world, unsigned host, int64_t from_ns, int64_t to_ns)
{
	g_autofree char *text = g_strdup_printf("host=host-%u", host);
	g_autoptr(TallySelector) match = tally_selector_parse(text, NULL);
	g_auto(DeletionReport) report = { 0 };
	GError *error = NULL;

	succeed(deletion_run(world->rig->store,
			     &(struct deletion_request){ match, NULL, from_ns, to_ns }, &report,
			     &error),
		&error);
}

static bool copy_slot(void *slots, const struct store_rollup *rollup, GError **error)
{
	g_ptr_array_add(slots, g_bytes_new(rollup->body, rollup->size));
	return true;
}

static GPtrArray *read_slots(World *world, unsigned tier, int64_t start_ns)
{
	GPtrArray *slots = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

	for (uint32_t slot = 0; slot == slots->len; slot++)
		assert_true(store_rollups(
			world->rig->store, &(struct store_query){ 0 },
			&(struct store_rollup_range){ tier, start_ns, start_ns + 1, slot }, 1,
			copy_slot, slots, NULL));
	return slots;
}

static void write_slots(World *world, unsigned tier, int64_t start_ns, const GPtrArray *slots)
{
	assert_true(store_put_rollups(world->rig->store, tier, start_ns, (GBytes **)slots->pdata,
				      slots->len, NULL));
}

/* In each slot from `first` on, or with `all` false in one of them. */
static void flip_bits(World *world, unsigned tier, int64_t start_ns, unsigned first, bool all)
{
	g_autoptr(GPtrArray) slots = read_slots(world, tier, start_ns);

	for (unsigned slot = first; slot < slots->len; slot++) {
		size_t size;
		uint8_t *body;

		if (!all && pick(world, 3))
			continue;
		body = g_bytes_unref_to_data(slots->pdata[slot], &size);
		body[pick(world, size)] ^= 1 << pick(world, 8);
		slots->pdata[slot] = g_bytes_new_take(body, size);
	}
	write_slots(world, tier, start_ns, slots);
}

static void change_at_random(World *world)
{
	unsigned tier = 1 + pick(world, TOP_TIER);
	int64_t at_ns = pick_time(world), start_ns = align_down(at_ns, tiers[tier].width_ns);
	g_autoptr(GPtrArray) before = NULL;

	switch (pick(world, 8)) {
	case 0:
		symbols_version++;
		break;
	case 1:
		/* As if another collector had stored a rollup just after the deletion. */
		before = read_slots(world, tier, start_ns);
		delete_host(world, pick(world, HOSTS), align_down(at_ns, HOUR),
			    align_down(at_ns, HOUR) + HOUR);
		write_slots(world, tier, start_ns, before);
		break;
	case 2:
		flip_bits(world, tier, start_ns, 0, false);
		break;
	case 3:
		rig_settle(world->rig);
		break;
	case 4:
	case 5:
		build(world);
		break;
	default:
		put(world, pick(world, HOSTS + 3), at_ns);
	}
}

static void pruned_answers_agree_with_exact_ones(void **state)
{
	unsigned n_seeds = g_ascii_strtoull(g_getenv("TALLY_TEST_SEEDS") ?: "3", NULL, 10);

	for (unsigned seed = 0; seed < n_seeds; seed++) {
		if (seed) {
			rig_teardown(state);
			rig_setup(state);
		}

		g_auto(World) world = world_new(*state, seed);

		for (int round = 0; round < 30; round++) {
			change_at_random(&world);
			compare_days(&world, NULL);
			compare_at_random(&world);
			compare_at_random(&world);
		}
		assert_true(world.n_inexact > 10);
	}
}

static void selections_by_service_or_by_the_agents_labels_read_no_stacks(void **state)
{
	g_auto(World) world = world_new(*state, 1);

	assert_int_equal(compare_days(&world, NULL), 0);
	assert_int_equal(compare_days(&world, "zone=a"), 0);
	assert_int_equal(compare_days(&world, "service_name=/b"), 0);
	assert_int_equal(compare_days(&world, "service_name=/a,zone=b"), 0);
	assert_int_equal(world.n_inexact, 4);
	assert_int_equal(compare_days(&world, "host=host-1"), 1);
	assert_int_equal(compare_days(&world, "comm=app"), 1);
	assert_int_equal(world.n_inexact, 4);
}

/* The query finds them stale, and reads around them until they are built again. */
static void assert_stale_until_built(World *world)
{
	/* It must be in the past for a query to suggest it. */
	int64_t from_ns = world->day_ns - DAY;

	assert_true(compare(world, from_ns, world->day_ns, NULL, NULL) > 0);
	build(world);
	assert_int_equal(compare(world, from_ns, world->day_ns, NULL, NULL), 0);
}

static void a_late_batch_or_host_makes_rollups_stale(void **state)
{
	g_auto(World) world = world_new(*state, 2);

	put(&world, 1, world.day_ns - MINUTE);
	assert_stale_until_built(&world);
	put(&world, HOSTS + 1, world.day_ns - MINUTE);
	assert_stale_until_built(&world);
}

static void late_symbols_make_rollups_stale(void **state)
{
	g_auto(World) world = world_new(*state, 3);

	for (symbols_version = 1; symbols_version < 3; symbols_version++)
		assert_stale_until_built(&world);
}

static void a_deletion_makes_rollups_stale(void **state)
{
	g_auto(World) world = world_new(*state, 4);
	g_autoptr(GPtrArray) before = read_slots(&world, TOP_TIER, world.day_ns - DAY);

	delete_host(&world, 1, 0, FOR_EVER_NS);
	write_slots(&world, TOP_TIER, world.day_ns - DAY, before);
	assert_stale_until_built(&world);
}

static void damaged_rollups_are_built_again(void **state)
{
	g_auto(World) world = world_new(*state, 5);

	for (unsigned first = 0; first < 2; first++) {
		for (unsigned tier = 1; tier < TIERS; tier++)
			flip_bits(&world, tier, world.day_ns - tiers[tier].width_ns, first, true);
		assert_stale_until_built(&world);
	}
}

/* Its stacks would not fit in memory together. The range has no whole minute, and so no rollup. */
static void a_fleets_latest_seconds_are_read_in_pieces(void **state)
{
	g_auto(World) world = world_new(*state, 7);
	int64_t start_ns = align_down(world.rig->now_ns, MINUTE) - MINUTE;

	for (unsigned i = 0; i < 45; i++)
		put(&world, 10 + i, start_ns + i * NS_PER_S);
	/* Five slices, most of which take several reads. */
	assert_true(compare(&world, start_ns, start_ns + 45 * NS_PER_S, NULL, NULL) > 5);
	assert_int_equal(world.n_inexact, 1);
	assert_int_equal(compare(&world, start_ns, start_ns + 5 * NS_PER_S, NULL, NULL), 1);
	assert_int_equal(world.n_inexact, 1);
}

static struct tally_range trim(World *world, int64_t from_ns, int64_t to_ns)
{
	struct store_query query = { from_ns, to_ns, .event = "cpu-clock" };

	assert_true(rollup_trim(rollups_cache(world->rollups), &query, NULL));
	return (struct tally_range){ query.from_ns, query.to_ns };
}

static void only_a_heavy_end_without_a_rollup_is_trimmed(void **state)
{
	g_auto(World) world = world_new(*state, 8);
	int64_t minute_ns = align_down(world.rig->now_ns, MINUTE) - 3 * MINUTE;
	int64_t from_ns = minute_ns - 30 * NS_PER_S, to_ns = minute_ns + 90 * NS_PER_S;

	for (unsigned host = 0; host < 20; host++) {
		put(&world, host, minute_ns);
		put(&world, host, minute_ns + MINUTE);
	}
	put(&world, 0, from_ns);
	assert_int_equal(trim(&world, from_ns, to_ns).to_ns, to_ns);
	build(&world);
	assert_int_equal(trim(&world, from_ns, to_ns).from_ns, from_ns);
	assert_int_equal(trim(&world, from_ns, to_ns).to_ns, minute_ns + MINUTE);
	for (unsigned host = 0; host < 20; host++)
		put(&world, host, from_ns);
	assert_int_equal(trim(&world, from_ns, to_ns).from_ns, minute_ns);
}

static void put_late(void *context)
{
	World *world = context;

	for (unsigned host = 0; host < HOSTS; host++)
		put(world, host, world->day_ns - 5 * MINUTE);
}

static bool count_members(void *count, const struct store_rollup *stored, GError **error)
{
	g_autoptr(Manifest) manifest = manifest_unpack(stored);

	for (size_t i = 0; i < manifest->groups->len; i++)
		*(size_t *)count +=
			((struct manifest_group *)manifest->groups->pdata[i])->members->len;
	return true;
}

/* Its stamps would be of less than it holds, and be right again if the batch were deleted. */
static void a_group_that_changes_during_its_build_is_left_out(void **state)
{
	g_auto(World) world = world_new(*state, 6);
	int64_t start_ns = world.day_ns - 5 * MINUTE;
	size_t n_members = 0;
	bool more;

	put_late(&world);
	before_stacks = put_late;
	before_stacks_context = &world;
	while (before_stacks)
		assert_true(rollups_step(world.rollups, world.day_ns + 3 * DAY, &more, NULL) &&
			    more);
	assert_true(store_rollups(world.rig->store, &(struct store_query){ 0 },
				  &(struct store_rollup_range){ 1, start_ns, start_ns + 1 }, 1,
				  count_members, &n_members, NULL));
	assert_int_equal(n_members, 0);
	assert_stale_until_built(&world);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(pruned_answers_agree_with_exact_ones),
		rig_test(selections_by_service_or_by_the_agents_labels_read_no_stacks),
		rig_test(a_late_batch_or_host_makes_rollups_stale),
		rig_test(late_symbols_make_rollups_stale),
		rig_test(a_deletion_makes_rollups_stale),
		rig_test(damaged_rollups_are_built_again),
		rig_test(a_fleets_latest_seconds_are_read_in_pieces),
		rig_test(only_a_heavy_end_without_a_rollup_is_trimmed),
		rig_test(a_group_that_changes_during_its_build_is_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
