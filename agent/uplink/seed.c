#include "agent/uplink/seed.h"

#include <inttypes.h>
#include <sys/random.h>

#include "agent/uplink/machine.h"
#include "tally/base/file.h"
#include "tally/base/text.h"
#include "tally/wire/batch.h"

#define SEED_FILE "agent-id"
#define MACHINE_FILE "machine.json"
#define SEED_DIGITS (2 * (size_t)TALLY_ID_BYTES)
#define MAX_FILE_BYTES (64 * KIB)

/* GLib's generator has too little seed to keep a fleet's runs apart for sure. */
char *seed_random(void)
{
	uint64_t halves[2];

	if (getentropy(halves, sizeof(halves)) != 0)
		g_error("the kernel gives no random bytes");
	return g_strdup_printf("%016" PRIx64 "%016" PRIx64, halves[0], halves[1]);
}

static bool write_line(const char *state_dir, const char *name, const char *text, GError **error)
{
	g_autofree char *path = g_build_filename(state_dir, name, NULL);
	g_autofree char *line = g_strconcat(text, "\n", NULL);

	return g_file_set_contents_full(
		path, line, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
		error);
}

static json_t *describe(const char *state_dir, const char *host)
{
	g_autofree char *path = g_build_filename(state_dir, SEED_FILE, NULL);

	return machine_describe("/", path, host);
}

/* A full disk is no reason not to run, and the next start tries again. */
static void save_machine(const char *state_dir, const json_t *machine)
{
	g_autofree char *text = json_dumps(machine, JSON_INDENT(2));
	g_autoptr(GError) error = NULL;

	if (!write_line(state_dir, MACHINE_FILE, text, &error))
		g_warning("cannot note which machine the state folder is for: %s", error->message);
}

/* NULL if there is none, as in a folder of the first release, which then keeps its seed. */
static json_t *load_machine(const char *state_dir)
{
	g_autofree char *path = g_build_filename(state_dir, MACHINE_FILE, NULL);
	g_autoptr(GBytes) bytes = tally_file_read(path, "file", MAX_FILE_BYTES, NULL);

	return bytes ? json_loads(g_bytes_get_data(bytes, NULL), 0, NULL) : NULL;
}

char *seed_renew(const char *state_dir, const char *host, GError **error)
{
	g_autofree char *seed = seed_random();

	if (!write_line(state_dir, SEED_FILE, seed, error))
		return NULL;

	g_autoptr(json_t) machine = describe(state_dir, host);

	save_machine(state_dir, machine);
	return g_steal_pointer(&seed);
}

static char *read_seed(const char *path, GError **error)
{
	g_autoptr(GBytes) bytes = tally_file_read(path, "agent id file", MAX_FILE_BYTES, error);
	size_t size;

	if (!bytes)
		return NULL;

	const char *text = g_bytes_get_data(bytes, &size);
	g_autofree char *seed =
		g_strstrip(g_ascii_strdown(text + tally_text_bom_size(text, size), -1));

	if (strlen(seed) == SEED_DIGITS && strspn(seed, "0123456789abcdef") == SEED_DIGITS)
		return g_steal_pointer(&seed);
	tally_error_set(error, TALLY_ERROR_DAMAGED,
			"%s does not hold an agent id\n  remove it, and a new one is made", path);
	return NULL;
}

char *seed_load(const char *state_dir, const char *host, bool *cloned, GError **error)
{
	g_autofree char *path = g_build_filename(state_dir, SEED_FILE, NULL);

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return seed_renew(state_dir, host, error);

	g_autoptr(json_t) before = load_machine(state_dir);
	g_autoptr(json_t) now = describe(state_dir, host);
	const char *difference = machine_difference(before, now);

	*cloned = difference;
	if (difference) {
		g_message("this host gets an agent id of its own, since %s", difference);
		return seed_renew(state_dir, host, error);
	}
	if (!json_equal(before, now))
		save_machine(state_dir, now);
	return read_seed(path, error);
}
