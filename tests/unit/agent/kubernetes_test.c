#include "agent/files/folder.h"
#include "agent/kubernetes/events.h"
#include "agent/kubernetes/pods.h"
#include "tests/support/unit.h"

#define UID "11111111-2222-3333-4444-%012u"

static GPtrArray *pod_logs, *container_logs;
static unsigned n_listings;
static int64_t skipped_ns;

int64_t __real_tally_monotonic_ns(void);
int64_t __wrap_tally_monotonic_ns(void);

int64_t __wrap_tally_monotonic_ns(void)
{
	return __real_tally_monotonic_ns() + skipped_ns;
}

bool __wrap_folder_list(const char *folder, enum folder_kind kind, folder_visitor visit,
			void *context);

bool __wrap_folder_list(const char *folder, enum folder_kind kind, folder_visitor visit,
			void *context)
{
	const GPtrArray *names = g_str_equal(folder, POD_LOGS) ? pod_logs : container_logs;

	n_listings++;
	for (unsigned i = 0; names && i < names->len; i++)
		visit(context, names->pdata[i], 0, false);
	return names;
}

static CgroupPath *cgroup_of(unsigned number)
{
	g_autofree char *path = g_strdup_printf("/kubepods/pod" UID "/%064u", number, number);

	return cgroup_path_new(path);
}

static const char *value_of(unsigned number, enum pod_field field)
{
	static char buffer[POD_VALUE_SIZE];
	g_autoptr(CgroupPath) cgroup = cgroup_of(number);

	return pods_value(cgroup, field, buffer) ?: "";
}

static void add_event(GString *body, const char *type, unsigned number, const char *app)
{
	g_string_append_printf(
		body,
		"{\"type\":\"%s\",\"object\":{\"metadata\":{\"uid\":\"" UID
		"\",\"namespace\":\"n\",\"name\":\"p%u\",\"labels\":{\"app\":\"%s\"}}}}\n",
		type, number, number, app);
}

static void a_workload_is_the_name_that_outlives_its_pods(void **state)
{
	static const char *const cases[][4] = {
		{ "ReplicaSet", "web-7d4b9", "pod-template-hash", "web" },
		{ "ReplicaSet", "web-7d4b9", "rollouts-pod-template-hash", "web" },
		{ "ReplicaSet", "web-7d4b9", "other", "web-7d4b9" },
		{ "ReplicaSet", "web7d4b9", "pod-template-hash", "web7d4b9" },
		{ "ReplicaSet", "7d4b9", "pod-template-hash", "7d4b9" },
		{ "StatefulSet", "db-7d4b9", "pod-template-hash", "db-7d4b9" },
		{ "Job", "report-29978520", "other", "report" },
		{ "Job", "migrate-2", "other", "migrate-2" },
		{ "Node", "node-1", "other", "etcd" },
		{ "", "", "other", "etcd-node-1" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(json_t) metadata = json_pack(
			"{ss ss ss s{ss} s[{ss ss} {ss ss sb}]}", "uid", "u", "namespace", "n",
			"name", "etcd-node-1", "labels", cases[i][2], "7d4b9", "ownerReferences",
			"kind", "ConfigMap", "name", "not-its-controller", "kind", cases[i][0],
			"name", cases[i][1], "controller", true);
		g_autoptr(Pod) pod = pod_from_metadata(metadata, (const char *[]){ NULL });

		assert_string_equal(pod->fields[POD_WORKLOAD], cases[i][3]);
	}
}

static void a_late_log_is_found_and_a_missing_one_is_seldom_sought(void **state)
{
	g_autoptr(CgroupPath) cgroup = cgroup_of(1);
	char buffer[POD_VALUE_SIZE];

	pod_logs = g_ptr_array_new_with_free_func(g_free);
	container_logs = g_ptr_array_new_with_free_func(g_free);
	for (unsigned old = 100000; old < 110000; old++)
		g_ptr_array_add(pod_logs, g_strdup_printf("jobs_old_" UID, old));
	g_ptr_array_add(pod_logs, g_strdup("lost+found"));
	g_ptr_array_add(pod_logs, g_strdup_printf("shop_web-0_" UID, 1));
	for (int64_t end_ns = tally_monotonic_ns() + 200 * NS_PER_MS;
	     tally_monotonic_ns() < end_ns;)
		assert_false(pods_look_up(cgroup, "app").is_whole);
	assert_in_range(n_listings, 2, 8);
	assert_string_equal(value_of(1, POD_NAMESPACE), "shop");
	assert_string_equal(value_of(1, POD_NAME), "web-0");
	assert_null(pods_container_name(cgroup, buffer));

	unsigned version = pods_look_up(cgroup, "app").version;

	g_ptr_array_add(container_logs, g_strdup_printf("web-0_shop_side-car-%064u.log", 1));
	for (int tries = 0; !pods_look_up(cgroup, "app").is_whole; g_usleep(10000))
		assert_true(++tries < 6000);
	assert_string_equal(pods_container_name(cgroup, buffer), "side-car");
	assert_int_not_equal(pods_look_up(cgroup, "app").version, version);
	g_clear_pointer(&pod_logs, g_ptr_array_unref);
	g_clear_pointer(&container_logs, g_ptr_array_unref);
}

static void a_container_that_gets_no_link_stops_counting_as_unlabelled(void **state)
{
	g_autoptr(CgroupPath) cgroup = cgroup_of(2);

	pod_logs = g_ptr_array_new_with_free_func(g_free);
	container_logs = g_ptr_array_new();
	g_ptr_array_add(pod_logs, g_strdup_printf("ci_runner_" UID, 2));
	skipped_ns += NS_PER_S;
	assert_true(pods_look_up(cgroup, "pause").is_whole);
	assert_false(pods_look_up(cgroup, "cc1").is_whole);

	/* Only a listing can show that there is no link. */
	g_clear_pointer(&container_logs, g_ptr_array_unref);
	skipped_ns += 20 * NS_PER_S;
	assert_false(pods_look_up(cgroup, "cc1").is_whole);
	container_logs = g_ptr_array_new();
	skipped_ns += 60 * NS_PER_S;
	assert_true(pods_look_up(cgroup, "cc1").is_whole);
	g_clear_pointer(&pod_logs, g_ptr_array_unref);
	g_clear_pointer(&container_logs, g_ptr_array_unref);
}

static void a_nul_in_an_annotation_costs_no_label(void **state)
{
	struct events events = { (const char *[]){ NULL } };
	g_autofree char *line = g_strdup_printf(
		"{\"type\":\"DELETED\",\"object\":{\"metadata\":{\"uid\":\"" UID
		"\",\"namespace\":\"n\",\"name\":\"p\",\"annotations\":{\"a\":\"\\u0000\"}}}}\n",
		3);

	assert_true(events_read(&events, line, strlen(line), NULL));
	assert_string_equal(value_of(3, POD_WORKLOAD), "p");
}

static void a_stream_reads_the_same_wherever_it_is_cut(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned round = 0; round < 100; round++) {
		struct events events = { (const char *[]){ "absent", "app", NULL } };
		g_autoptr(GString) body = g_string_new("not JSON\n");
		g_autofree char *app = g_strdup_printf("round-%u", round);

		add_event(body, "ADDED", 10, "first");
		add_event(body, "ADDED", 11, app);
		add_event(body, "MODIFIED", 10, app);
		add_event(body, "DELETED", 11, app);
		for (size_t at = 0, size; at < body->len; at += size) {
			size = g_rand_int_range(random, 1, 300);
			size = MIN(size, body->len - at);
			assert_true(events_read(&events, body->str + at, size, NULL));
		}
		assert_int_equal(events.skipped, 1);
		assert_int_equal(pods_totals().listed, 1);
		assert_string_equal(value_of(10, POD_LABELS), "");
		assert_string_equal(value_of(10, POD_LABELS + 1), app);
		assert_string_equal(value_of(11, POD_LABELS + 1), app);
	}
	pods_begin_listing();
	assert_int_equal(pods_totals().listed, 0);
	assert_string_equal(value_of(10, POD_WORKLOAD), "p10");
}

static void a_huge_event_is_skipped_and_an_error_ends_the_stream(void **state)
{
	struct events events = { (const char *[]){ "app", NULL } };
	g_autoptr(GString) body = g_string_new(NULL);
	g_autofree char *huge = g_strnfill(EVENT_MAX_BYTES, 'x');
	g_autoptr(GError) error = NULL;

	add_event(body, "ADDED", 20, huge);
	add_event(body, "ADDED", 21, "small");
	g_string_append(body, "{\"type\":\"ERROR\",\"object\":{\"message\":\"too old\"}}\n");
	assert_false(events_read(&events, body->str, body->len, &error));
	assert_non_null(strstr(error->message, "too old"));
	assert_int_equal(events.skipped, 1);
	assert_string_equal(value_of(20, POD_NAME), "");
	assert_string_equal(value_of(21, POD_LABELS), "small");
}

static void put_annotated(unsigned number, const char *owner, unsigned claimed)
{
	g_autofree char *uid = g_strdup_printf(UID, number), *other = g_strdup_printf(UID, claimed);
	g_autoptr(json_t) metadata = json_pack(
		"{ss ss so s{ss} s[{ss ss sb}]}", "uid", uid, "namespace", "n", "name",
		json_sprintf("p%u", number), "annotations", "kubernetes.io/config.mirror", other,
		"ownerReferences", "kind", owner, "name", "owner", "controller", true);

	pods_put(pod_from_metadata(metadata, (const char *[]){ NULL }), false);
}

static void only_a_static_pod_is_known_by_its_annotation(void **state)
{
	uint64_t refused = pods_totals().refused;

	/* Empties the table. */
	pods_begin_listing();
	skipped_ns += 3600 * NS_PER_S;
	put_annotated(700, "Node", 701);
	assert_string_equal(value_of(701, POD_NAME), "p700");
	put_annotated(702, "ReplicaSet", 701);
	assert_string_equal(value_of(701, POD_NAME), "p700");
	assert_string_equal(value_of(702, POD_NAME), "p702");
	put_annotated(703, "Node", 702);
	assert_string_equal(value_of(702, POD_NAME), "p702");
	assert_int_equal(pods_totals().refused, refused + 1);
}

static void pods_past_the_limit_are_counted(void **state)
{
	struct events events = { (const char *[]){ NULL } };
	g_autoptr(GString) body = g_string_new(NULL);

	for (unsigned number = 1000; number < 6000; number++)
		add_event(body, "ADDED", number, "");
	pods_begin_listing();
	assert_true(events_read(&events, body->str, body->len, NULL));
	assert_in_range(pods_totals().listed, 2000, 4096);
	assert_int_equal(pods_totals().listed + pods_totals().refused, 5000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_workload_is_the_name_that_outlives_its_pods),
		cmocka_unit_test(a_late_log_is_found_and_a_missing_one_is_seldom_sought),
		cmocka_unit_test(a_container_that_gets_no_link_stops_counting_as_unlabelled),
		cmocka_unit_test(a_nul_in_an_annotation_costs_no_label),
		cmocka_unit_test(a_stream_reads_the_same_wherever_it_is_cut),
		cmocka_unit_test(a_huge_event_is_skipped_and_an_error_ends_the_stream),
		cmocka_unit_test(pods_past_the_limit_are_counted),
		cmocka_unit_test(only_a_static_pod_is_known_by_its_annotation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
