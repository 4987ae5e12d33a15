#include "agent/uplink/machine.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "tally/base/file.h"

#define MAX_TEXT_BYTES 256
#define MAX_ADDRESSES 64
#define PERMANENT_ADDRESS "0" /* NET_ADDR_PERM */

/* NULL if the file is missing or empty. */
static char *read_word(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);
	g_autoptr(GBytes) bytes = tally_file_read(path, "file", MAX_TEXT_BYTES, NULL);
	g_autofree char *text = bytes ? g_strstrip(g_strdup(g_bytes_get_data(bytes, NULL))) : NULL;

	return text && *text ? g_steal_pointer(&text) : NULL;
}

/* Hashed, since some of these ids are meant to stay on their machine, and the folder may not. */
static json_t *read_id(const char *folder, const char *name)
{
	g_autofree char *text = read_word(folder, name);
	g_autofree char *hash =
		text ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1) : NULL;

	return hash ? json_string(hash) : NULL;
}

/* Those that network cards came with. A bridge or a container's interface has no card. */
static json_t *card_addresses(const char *root)
{
	g_autofree char *all = g_build_filename(root, "sys/class/net", NULL);
	g_autoptr(GDir) listing = g_dir_open(all, 0, NULL);
	json_t *addresses = json_array();

	for (const char *name; listing && json_array_size(addresses) < MAX_ADDRESSES &&
			       (name = g_dir_read_name(listing));) {
		g_autofree char *interface = g_build_filename(all, name, NULL);
		g_autofree char *card = g_build_filename(interface, "device", NULL);
		g_autofree char *kind = g_file_test(card, G_FILE_TEST_EXISTS)
						? read_word(interface, "addr_assign_type")
						: NULL;

		if (g_strcmp0(kind, PERMANENT_ADDRESS) == 0)
			json_array_append_new(addresses, read_id(interface, "address"));
	}
	return addresses;
}

/* No copy can have a file's time of birth. Its inode number is second best: some do not last. */
static json_t *file_identity(const char *path)
{
	struct statx file;

	if (statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_INO, &file) != 0)
		return NULL;
	if (file.stx_mask & STATX_BTIME)
		return json_sprintf("born %lld.%09u", file.stx_btime.tv_sec,
				    file.stx_btime.tv_nsec);
	return json_sprintf("inode %llu", file.stx_ino);
}

json_t *machine_describe(const char *root, const char *path, const char *host)
{
	return json_pack("{so so* so* so* so* so}", "host", tally_json_text(host), "file",
			 file_identity(path), "machine_id", read_id(root, "etc/machine-id"),
			 "boot_id", read_id(root, "proc/sys/kernel/random/boot_id"), "product_uuid",
			 read_id(root, "sys/class/dmi/id/product_uuid"), "addresses",
			 card_addresses(root));
}

enum match { UNKNOWN, SAME, DIFFERENT };

static enum match compare_field(const json_t *before, const json_t *now, const char *field)
{
	const json_t *a = json_object_get(before, field), *b = json_object_get(now, field);

	return !a || !b ? UNKNOWN : json_equal(a, b) ? SAME : DIFFERENT;
}

/* Cards come and go, so one in common is enough. */
static enum match compare_addresses(const json_t *before, const json_t *now)
{
	const json_t *a = json_object_get(before, "addresses");
	const json_t *b = json_object_get(now, "addresses");

	for (size_t i = 0; i < json_array_size(a); i++)
		for (size_t k = 0; k < json_array_size(b); k++)
			if (json_equal(json_array_get(a, i), json_array_get(b, k)))
				return SAME;
	return json_array_size(a) && json_array_size(b) ? DIFFERENT : UNKNOWN;
}

const char *machine_difference(const json_t *before, const json_t *now)
{
	enum match hardware = compare_field(before, now, "product_uuid");

	if (hardware == UNKNOWN)
		hardware = compare_addresses(before, now);
	if (compare_field(before, now, "file") == DIFFERENT)
		return "the state folder is a copy";
	if (compare_field(before, now, "machine_id") == DIFFERENT)
		return "/etc/machine-id has changed";
	if (hardware == DIFFERENT)
		return "the state folder was last used on other hardware";
	if (hardware == UNKNOWN && compare_field(before, now, "host") == DIFFERENT &&
	    compare_field(before, now, "boot_id") != SAME)
		return "the state folder was last used under another host name, before this boot";
	return NULL;
}
