/* Cgroups' accounts, over a simulated cgroupfs in which the truth is known. */
#include "agent/cgroup/accounts.h"
#include "agent/files/cgroupfs.h"
#include "agent/files/folder.h"
#include "tests/support/unit.h"

#define MOST_NODES 6000

uint64_t __wrap_cgroupfs_inode(const char *path);
bool __wrap_folder_list(const char *folder, enum folder_kind kind, folder_visitor visit,
			void *context);
void __wrap_cgroupfs_read_numbers(struct cgroupfs_number *numbers, size_t n_numbers);

/* Node 0 is the root. A node's index is also its inode, less one. */
static struct node {
	char path[256];
	int parent;
	bool exists;
	uint64_t usage_us; /* with its descendants', as the kernel has it */
	uint64_t own_us;   /* since the last reading */
} nodes[MOST_NODES];
static int n_nodes;
static size_t n_files_read;

static const char *const mounts[HIERARCHIES] = { [HIERARCHY_V2] = "" };

static int add_node(int parent, int name)
{
	nodes[n_nodes] = (struct node){ .parent = parent, .exists = true };
	g_autofree char *path =
		g_strdup_printf("%s/%d", parent > 0 ? nodes[parent].path : "", name);

	g_strlcpy(nodes[n_nodes].path, parent < 0 ? "/" : path, sizeof(nodes->path));
	return n_nodes++;
}

static void start_tree(void)
{
	n_nodes = 0;
	add_node(-1, 0);
}

static int find_node(const char *path)
{
	for (int i = n_nodes; i--;)
		if (nodes[i].exists && g_str_equal(nodes[i].path, path))
			return i;
	return -1;
}

static bool has_child(int parent)
{
	for (int i = parent + 1; i < n_nodes; i++)
		if (nodes[i].exists && nodes[i].parent == parent)
			return true;
	return false;
}

static void run_in(int node, uint64_t us)
{
	nodes[node].own_us += us;
	for (; node >= 0; node = nodes[node].parent)
		nodes[node].usage_us += us;
}

uint64_t __wrap_cgroupfs_inode(const char *path)
{
	return find_node(path) + 1;
}

bool __wrap_folder_list(const char *folder, enum folder_kind kind, folder_visitor visit,
			void *context)
{
	int parent = find_node(folder);

	for (int i = 1; i < n_nodes; i++)
		if (nodes[i].exists && nodes[i].parent == parent)
			visit(context, strrchr(nodes[i].path, '/') + 1, i + 1, !has_child(i));
	return true;
}

void __wrap_cgroupfs_read_numbers(struct cgroupfs_number *numbers, size_t n_numbers)
{
	n_files_read += n_numbers;
	for (struct cgroupfs_number *number = numbers; number < numbers + n_numbers; number++) {
		number->is_known = g_str_equal(number->key, "usage_usec ");
		if (number->is_known)
			number->value = nodes[find_node(number->cgroup)].usage_us;
	}
}

/* Reads, and sums all cgroups' own CPU time. Each has at least its own, and a new one no more than
 * its all. */
static uint64_t take_all_us(Accounts *accounts, bool check_each)
{
	const GPtrArray *all = cgroup_tree_all(accounts_tree(accounts));
	uint64_t sum_us = 0;

	assert_true(accounts_read(accounts));
	for (unsigned i = 0; i < all->len; i++) {
		struct cgroup *cgroup = all->pdata[i];
		uint64_t own_us = account_take(cgroup, ACCOUNT_CPU, 1) / NS_PER_US;

		if (check_each)
			assert_true(own_us >= nodes[find_node(cgroup->path->text)].own_us);
		if (check_each && cgroup->is_new)
			assert_true(own_us <= nodes[find_node(cgroup->path->text)].usage_us);
		sum_us += own_us;
	}
	for (int i = 0; i < n_nodes; i++)
		nodes[i].own_us = 0;
	return sum_us;
}

static void change_at_random(GRand *dice)
{
	int node = g_rand_int_range(dice, 0, n_nodes), name = g_rand_int_range(dice, 0, 3);
	int choice = g_rand_int_range(dice, 0, 4);

	if (!nodes[node].exists)
		return;
	if (choice == 0 && strlen(nodes[node].path) < 10) {
		int child = add_node(node, name);

		/* Few names, so that cgroups are often made again under one that was removed. */
		nodes[child].exists = false;
		nodes[child].exists = find_node(nodes[child].path) < 0;
	} else if (choice == 1 && node && !has_child(node)) {
		nodes[node].exists = false;
	} else {
		run_in(node, g_rand_int_range(dice, 1, 1000000));
	}
}

static void nothing_is_counted_twice_or_lost_as_cgroups_come_and_go(void **state)
{
	for (unsigned seed = 1; seed <= 30; seed++) {
		g_autoptr(GRand) dice = g_rand_new_with_seed(seed);

		start_tree();
		run_in(add_node(0, 0), 86400 * 1000000ULL);
		nodes[1].own_us = 0;

		Accounts *accounts = accounts_new(mounts, "/");

		for (int window = 0; window < 20; window++) {
			uint64_t before_us = nodes[0].usage_us;

			for (int change = 0; change < 40; change++)
				change_at_random(dice);
			assert_int_equal(take_all_us(accounts, true),
					 nodes[0].usage_us - before_us);
		}
		accounts_free(accounts);
	}
}

static void cgroups_past_the_limit_count_in_their_parent_and_return_with_no_spike(void **state)
{
	start_tree();
	for (int i = 0; i < CGROUP_TREE_MAX + 9; i++)
		run_in(add_node(0, i), 5000);

	Accounts *accounts = accounts_new(mounts, "/");

	run_in(n_nodes - 1, 70);
	assert_int_equal(take_all_us(accounts, false), 70);
	assert_int_equal(cgroup_tree_left_out(accounts_tree(accounts)), 10);
	for (int i = 1; i <= 20; i++)
		nodes[i].exists = false;
	assert_int_equal(take_all_us(accounts, false), 0);
	assert_int_equal(cgroup_tree_left_out(accounts_tree(accounts)), 0);
	accounts_free(accounts);
}

static void idle_cgroups_are_seldom_read_in_full(void **state)
{
	start_tree();
	for (int i = 0; i < 100; i++)
		add_node(0, i);

	Accounts *accounts = accounts_new(mounts, "/");

	n_files_read = 0;
	accounts_read(accounts);
	assert_in_range(n_files_read, 101, 200);
	accounts_free(accounts);
}

static void a_number_follows_a_whole_word(void **state)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);
	uint64_t value;

	for (int i = 0; i < 1000; i++) {
		uint64_t wanted = (uint64_t)g_rand_int(dice) << g_rand_int_range(dice, 0, 31);
		g_autofree char *text = g_strdup_printf(
			"total_inactive_file %u\ninactive_file %" G_GUINT64_FORMAT "\n",
			g_rand_int(dice), wanted);

		assert_true(cgroupfs_parse_number(text, "inactive_file ", &value));
		assert_int_equal(value, wanted);
	}
	assert_true(
		cgroupfs_parse_number("some avg10=0.00 total=7\nfull total=9\n", "total=", &value));
	assert_int_equal(value, 7);
	assert_false(cgroupfs_parse_number("max\n", "", &value));
	assert_false(cgroupfs_parse_number("", "", &value));
	assert_false(cgroupfs_parse_number("99999999999999999999999", "", &value));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_is_counted_twice_or_lost_as_cgroups_come_and_go),
		cmocka_unit_test(
			cgroups_past_the_limit_count_in_their_parent_and_return_with_no_spike),
		cmocka_unit_test(idle_cgroups_are_seldom_read_in_full),
		cmocka_unit_test(a_number_follows_a_whole_word),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
