/* Which changes to a machine make it a clone, on made-up sysfs trees. */
#include "agent/uplink/machine.h"

#include "tests/support/unit.h"

struct machine {
	const char *host, *boot, *machine_id, *uuid;
	const char *cards[2], *bridge; /* their addresses */
};

static void put(const char *root, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(root, name, NULL);
	g_autofree char *folder = g_path_get_dirname(path);

	assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
	assert_true(!text || g_file_set_contents(path, text, -1, NULL));
}

static json_t *describe(const struct machine *machine)
{
	g_autofree char *root = g_dir_make_tmp("tally-machine-XXXXXX", NULL);
	char *remove[] = { "rm", "-r", root, NULL };

	put(root, "proc/sys/kernel/random/boot_id", machine->boot);
	put(root, "etc/machine-id", machine->machine_id);
	put(root, "sys/class/dmi/id/product_uuid", machine->uuid);
	put(root, "sys/class/net/br0/address", machine->bridge);
	put(root, "sys/class/net/br0/addr_assign_type", "0\n");
	for (int i = 0; i < 2 && machine->cards[i]; i++) {
		g_autofree char *card = g_strdup_printf("%s/sys/class/net/eth%d", root, i);

		put(card, "address", machine->cards[i]);
		put(card, "addr_assign_type", "0\n");
		put(card, "device", "");
	}

	/* A disk image keeps its files' identity, so any one file stands for the seed. */
	json_t *description = machine_describe(root, "/", machine->host);

	assert_true(g_spawn_sync(NULL, remove, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
				 NULL, NULL));
	return description;
}

static void clones_are_told_from_reboots_and_renames(void **state)
{
	static const struct {
		const char *name;
		bool clone;
		struct machine before, now;
	} cases[] = {
		{ "reboot", false, { "a", "1" }, { "a", "2" } },
		{ "rename", false, { "a", "1" }, { "b", "1" } },
		{ "rename and reboot", false, { "a", "1", "m", "u" }, { "b", "2", "m", "u" } },
		{ "the same, by card",
		  false,
		  { "a", "1", .cards = { "x" } },
		  { "b", "2", .cards = { "x" } } },
		{ "card added",
		  false,
		  { "a", "1", .cards = { "x" } },
		  { "a", "2", .cards = { "y", "x" } } },
		{ "card swapped",
		  false,
		  { "a", "1", "m", "u", { "x" } },
		  { "a", "2", "m", "u", { "y" } } },
		{ "card not up yet", false, { "a", "1", .cards = { "x" } }, { "a", "2" } },
		{ "new bridge", false, { "a", "1", .bridge = "x" }, { "a", "2", .bridge = "y" } },
		{ "right to the uuid lost", false, { "a", "1", "m", "u" }, { "a", "2", "m" } },
		{ "image", true, { "a", "1", "m", "u" }, { "a", "2", "m", "v" } },
		{ "image, by card",
		  true,
		  { "a", "1", .cards = { "x" } },
		  { "a", "2", .cards = { "y" } } },
		{ "image, by name", true, { "a", "1", "m" }, { "b", "2", "m" } },
		{ "image, by machine id", true, { "a", "1", "m" }, { "a", "2", "n" } },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(json_t) before = describe(&cases[i].before);
		g_autoptr(json_t) now = describe(&cases[i].now);

		if ((machine_difference(before, now) != NULL) != cases[i].clone)
			fail_msg("misjudged: %s", cases[i].name);
		assert_null(machine_difference(NULL, now));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(clones_are_told_from_reboots_and_renames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
