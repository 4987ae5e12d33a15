#include "agent/process/mapped_file.h"

#include <inttypes.h>
#include <stdio.h>

#define PAGE_BYTES 4096
#define MAX_PAGES_BEFORE_CODE 8192

/* In the order that they are tried. */
enum route {
	/* The kernel gives these for the process, so only a write since then matters. */
	ROUTE_MAP_FILES, /* finds even a deleted file, but needs a capability and a live process */
	ROUTE_EXE,
	/* The device and inode must be the record's, so whose path it is does not matter. */
	ROUTE_ITS_ROOT,
	ROUTE_AGENT_ROOT,
	/* The process itself could open these, so a looser match is safe. */
	ROUTE_AS_MAPPER,
	ROUTE_AS_MAPPER_IN_AGENT_ROOT,
	ROUTE_PERF_CACHE, /* where perf keeps a copy of each file that a recording has sampled */
	ROUTES
};

/* An inode's number is soon used again, and a file can be overwritten where it is. */
bool mapped_file_predates(const struct mapped_file *wanted, struct timespec change)
{
	if (!wanted->live || !wanted->mapped_ns)
		return false;
	i128 age_ns = tally_unix_ns() - (i128)change.tv_sec * NS_PER_S - change.tv_nsec;

	return age_ns >= 0 && age_ns < tally_monotonic_ns() - (int64_t)wanted->mapped_ns;
}

static bool is_usable(enum route route, const struct mapped_file *wanted)
{
	switch (route) {
	case ROUTE_MAP_FILES:
	case ROUTE_EXE:
		return wanted->live;
	case ROUTE_ITS_ROOT:
		return wanted->live && !wanted->recorded_id;
	case ROUTE_AGENT_ROOT:
		return !wanted->recorded_id;
	case ROUTE_AS_MAPPER:
		return true;
	case ROUTE_PERF_CACHE:
		return !wanted->live && wanted->recorded_id && strlen(wanted->recorded_id) > 2;
	default:
		return !wanted->mapper.shares_root;
	}
}

static enum read_result open_cached(const char *id, File **file)
{
	g_autofree char *usual = g_build_filename(g_get_home_dir(), ".debug", NULL);
	g_autofree char *path = g_strdup_printf("%s/.build-id/%.2s/%s/elf",
						g_getenv("PERF_BUILDID_DIR") ?: usual, id, id + 2);
	struct access agent = access_of_agent();

	return file_open(&agent, path, 0, NULL, file);
}

static enum read_result open_by(enum route route, const struct mapped_file *wanted,
				struct mapped_at at, File **file)
{
	const struct file_identity inode = { wanted->device, wanted->inode,
					     route != ROUTE_ITS_ROOT && route != ROUTE_AGENT_ROOT };
	const struct file_identity *identity = wanted->recorded_id ? NULL : &inode;
	struct access agent = access_of_agent();
	char name[48];

	switch (route) {
	case ROUTE_MAP_FILES:
		snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, at.start, at.end);
		return file_open_proc_link((pid_t)at.pid, name, identity, file);
	case ROUTE_EXE:
		return file_open_proc_link((pid_t)at.pid, "exe", identity, file);
	case ROUTE_ITS_ROOT:
		agent.pid = (pid_t)at.pid;
		agent.shares_root = false;
		return file_open(&agent, wanted->path, 0, identity, file);
	case ROUTE_AGENT_ROOT:
		return file_open(&agent, wanted->path, 0, identity, file);
	case ROUTE_AS_MAPPER:
		return file_open(&wanted->mapper, wanted->path, 0, identity, file);
	case ROUTE_PERF_CACHE:
		return open_cached(wanted->recorded_id, file);
	default:
		return file_open(&wanted->mapper, wanted->path, ACCESS_AGENT_ROOT, identity, file);
	}
}

static enum read_result check_recorded_id(File *file, const char *recorded_id)
{
	g_autoptr(TallyElf) elf = file_as_elf(&file);
	const char *id = elf ? tally_elf_id(elf) : "x";
	size_t length = strlen(id);

	if (file_failures(file))
		return READ_ABANDONED;
	/* Older perf.data files pad a short ID with zeros. */
	return length && strncmp(recorded_id, id, length) == 0 &&
			       !recorded_id[length + strspn(recorded_id + length, "0")]
		       ? READ_OK
		       : READ_FAILED;
}

static enum read_result check(enum route route, const struct mapped_file *wanted, File *file)
{
	const struct stat *status = file_status(file);

	if (wanted->recorded_id)
		return check_recorded_id(file, wanted->recorded_id);
	return mapped_file_predates(wanted, route <= ROUTE_EXE ? status->st_mtim : status->st_ctim)
		       ? READ_FAILED
		       : READ_OK;
}

enum read_result mapped_file_open(const struct mapped_file *wanted, struct mapped_at at,
				  File **file)
{
	enum read_result failure = READ_FAILED;

	*file = NULL;
	for (enum route route = 0; route < ROUTES; route++) {
		if (!is_usable(route, wanted))
			continue;
		enum read_result result = open_by(route, wanted, at, file);

		if (result == READ_OK && (result = check(route, wanted, *file)) == READ_OK)
			return READ_OK;
		g_clear_pointer(file, file_unref);
		if (result == READ_ABANDONED)
			failure = READ_ABANDONED;
	}
	return failure;
}

static bool begins_with(File *file, uint64_t offset, const char *magic)
{
	char start[4];

	return file_read(file, offset, start, sizeof(start)) == sizeof(start) &&
	       memcmp(start, magic, sizeof(start)) == 0;
}

/* To be mapped, a member must be stored as it is, at the start of a page. */
uint64_t mapped_file_find_member(File *file, uint64_t mapped_offset)
{
	uint64_t offset = mapped_offset;

	if (!begins_with(file, 0, "PK\3\4"))
		return 0;
	for (int pages = 0; offset >= PAGE_BYTES && pages < MAX_PAGES_BEFORE_CODE; pages++) {
		if (begins_with(file, offset, ELFMAG))
			return offset;
		offset -= PAGE_BYTES;
	}
	return 0;
}
