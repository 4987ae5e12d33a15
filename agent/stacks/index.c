#include "agent/stacks/index.h"

#include "agent/files/debug_file.h"
#include "agent/process/cpu_limit.h"

#define MAX_INDEXES 192
#define MAX_INDEXES_BYTES (5 * MIB)
#define MAX_NAMES_BYTES (4 * MIB)
#define MAX_RULES_BYTES (2 * MIB)
#define MAX_UNMAPPED_US (15 * G_USEC_PER_SEC)

struct Indexes {
	Binaries *binaries;
	CfiCache *cfi_cache;
	GHashTable *by_binary;
	GQueue loaded; /* the least recently used first */
	size_t bytes;
	struct cpu_limit rebuilding;
};

Indexes *indexes_new(Binaries *binaries)
{
	Indexes *indexes = g_new0(Indexes, 1);

	indexes->binaries = binaries;
	indexes->cfi_cache = cfi_cache_new();
	indexes->by_binary = g_hash_table_new(NULL, NULL);
	return indexes;
}

static void unload(Indexes *indexes, struct index *index)
{
	g_queue_unlink(&indexes->loaded, &index->link);
	g_hash_table_remove(indexes->by_binary, index->binary);
	indexes->bytes -= index->bytes;
	rules_free(index->rules);
	names_free(index->names);
	tally_go_table_free(index->go);
	tally_elf_free(index->debug);
	tally_elf_free(index->elf);
	file_unref(index->debug_file);
	file_unref(index->file);
	binaries_unpin(indexes->binaries, index->binary);
	g_free(index);
}

void indexes_free(Indexes *indexes)
{
	while (indexes->loaded.head)
		unload(indexes, indexes->loaded.head->data);
	g_hash_table_unref(indexes->by_binary);
	cfi_cache_free(indexes->cfi_cache);
	g_free(indexes);
}

static File *seek_debug_file(struct index *index)
{
	File *file;

	index->awaits_debug_file = debug_file_open(index->elf, index->binary->source.path,
						   &index->debug_access, &file) == READ_ABANDONED;
	return file;
}

bool indexes_trim(Indexes *indexes)
{
	int64_t now_us = g_get_monotonic_time();
	bool names_improved = false;

	for (GList *link = indexes->loaded.head, *next; link; link = next) {
		struct index *index = link->data;
		g_autoptr(File) found =
			index->awaits_debug_file && index->file ? seek_debug_file(index) : NULL;

		next = link->next;
		names_improved |= found != NULL;
		if (binary_is_mapped(index->binary))
			index->used_us = now_us;
		if (found || now_us - index->used_us > MAX_UNMAPPED_US ||
		    !indexes_verify(indexes, index))
			unload(indexes, index);
	}
	return names_improved;
}

void indexes_release(Indexes *indexes)
{
	for (GList *link = indexes->loaded.head, *next; link; link = next) {
		struct index *index = link->data;

		next = link->next;
		if (binary_is_mapped(index->binary))
			continue;
		if (index->debug_file && file_may_block_unmount(index->debug_file))
			unload(indexes, index);
		else if (index->file && file_may_block_unmount(index->file))
			g_clear_pointer(&index->file, file_unref);
	}
}

static void open_debug_file(struct index *index, uint32_t pid)
{
	if (tally_elf_section_named(index->elf, ".symtab") &&
	    !tally_elf_section_named(index->elf, ".gnu_debuglink"))
		return;
	index->debug_access = index->binary->source.mapper;
	/* The first process may be long gone, and its root with it. */
	if (!index->debug_access.shares_root) {
		struct access sampled = access_of_process((pid_t)pid);

		if (sampled.pid)
			index->debug_access = sampled;
	}
	index->debug_file = seek_debug_file(index);
	index->debug = file_as_elf(&index->debug_file);
}

bool indexes_confirm_reads(Indexes *indexes, struct index *index)
{
	if (file_failures(index->file) + file_failures(index->debug_file) == index->failures)
		return true;
	binary_postpone(index->binary);
	index->binary->was_evicted = true;
	unload(indexes, index);
	return false;
}

static void add(Indexes *indexes, struct index *index)
{
	indexes->bytes += index->bytes;
	while (indexes->loaded.head &&
	       (indexes->bytes > MAX_INDEXES_BYTES || indexes->loaded.length >= MAX_INDEXES)) {
		struct index *oldest = indexes->loaded.head->data;

		oldest->binary->was_evicted = true;
		unload(indexes, oldest);
	}
	g_queue_push_tail_link(&indexes->loaded, &index->link);
	g_hash_table_insert(indexes->by_binary, index->binary, index);
}

static bool open_file(Indexes *indexes, struct index *index, struct mapped_at at)
{
	index->file = binaries_open(indexes->binaries, index->binary, at);
	index->failures = file_failures(index->file);
	return index->file;
}

static struct index *load(Indexes *indexes, const struct mapping *mapping, uint32_t pid)
{
	Binary *binary = mapping->binary;
	struct index *index = g_new(struct index, 1);

	*index = (struct index){ .binary = binary,
				 .used_us = g_get_monotonic_time(),
				 .link.data = index };
	open_file(indexes, index, mapping_at_pid(mapping, pid));

	TallyElf *elf = index->elf = binary_read_elf(binary, &index->file);

	if (!elf) {
		file_unref(index->file);
		g_free(index);
		return NULL;
	}
	binaries_pin(indexes->binaries, binary);
	open_debug_file(index, pid);
	index->go = tally_go_table_new(elf);
	index->names = names_new(elf, index->debug, index->go, MAX_NAMES_BYTES);
	index->rules = rules_new(elf, index->debug, index->go, names_fullest_table(index->names),
				 indexes->cfi_cache, MAX_RULES_BYTES);
	index->bytes = sizeof(*index) + tally_elf_bytes(elf) + rules_bytes(index->rules) +
		       names_bytes(index->names) +
		       (index->debug ? tally_elf_bytes(index->debug) : 0);
	add(indexes, index);
	return indexes_confirm_reads(indexes, index) ? index : NULL;
}

static struct index *reload(Indexes *indexes, const struct mapping *mapping, uint32_t pid)
{
	bool waits = cpu_limit_is_reached(&indexes->rebuilding);

	mapping->binary->awaits_index = waits;
	if (waits)
		return NULL;
	int64_t before_us = thread_cpu_us();
	struct index *index = load(indexes, mapping, pid);

	cpu_limit_charge(&indexes->rebuilding, thread_cpu_us() - before_us);
	return index;
}

struct index *indexes_get(Indexes *indexes, const struct mapping *mapping, uint32_t pid)
{
	Binary *binary = mapping->binary;

	if (binary->is_not_elf || binary->overwritten ||
	    (binary->retry_us && binary->retry_us > g_get_monotonic_time()))
		return NULL;
	struct index *index = g_hash_table_lookup(indexes->by_binary, binary);

	/* After a timeout it starts afresh, so that the file is known to answer again. */
	if (index && (binary->retry_us || (index->file && file_is_lost(index->file)))) {
		unload(indexes, index);
		index = NULL;
	}
	if (!index)
		return binary->was_evicted ? reload(indexes, mapping, pid)
					   : load(indexes, mapping, pid);
	if (!index->file && !binary_is_vdso(binary) &&
	    !open_file(indexes, index, mapping_at_pid(mapping, pid)))
		return NULL;
	g_queue_unlink(&indexes->loaded, &index->link);
	g_queue_push_tail_link(&indexes->loaded, &index->link);
	return index;
}

bool indexes_verify(Indexes *indexes, const struct index *index)
{
	return !index->file || binaries_verify(indexes->binaries, index->binary, index->file);
}

/* Linkers lay segments out differently, so a file offset is no address. */
bool index_address(const struct index *index, uint64_t offset, uint64_t *address)
{
	const Elf64_Phdr *segment;

	offset -= index->binary->source.member_offset;
	for (size_t i = 0; (segment = tally_elf_segment(index->elf, i)); i++) {
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = segment->p_vaddr + (offset - segment->p_offset);
			return true;
		}
	}
	return false;
}
