#include "agent/process/image.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "agent/process/effort.h"
#include "agent/symbols/debug_file.h"

#define MAX_IMAGES 192
#define MAX_IMAGES_BYTES (5 * MIB)
#define MAX_NAMES_BYTES (4 * MIB)
#define MAX_RULES_BYTES (2 * MIB)
#define MAX_UNMAPPED_US (15 * G_USEC_PER_SEC)

struct Images {
	Binaries *binaries;
	GQueue loaded; /* the least recently used first */
	size_t bytes;
	struct ration rebuilding;
};

Images *images_new(Binaries *binaries)
{
	Images *images = g_new0(Images, 1);

	images->binaries = binaries;
	return images;
}

static void unload(Images *images, struct image *image)
{
	g_queue_unlink(&images->loaded, &image->link);
	images->bytes -= image->bytes;
	rules_free(image->rules);
	names_free(image->names);
	tally_go_table_free(image->go);
	tally_elf_free(image->debug);
	tally_elf_free(image->elf);
	if (image->debug_fd >= 0)
		close(image->debug_fd);
	image->binary->image = NULL;
	if (binary_is_vdso(image->binary))
		binary_unref(image->binary);
	else
		binaries_unpin(images->binaries, image->binary);
	g_free(image);
}

void images_free(Images *images)
{
	while (images->loaded.head)
		unload(images, images->loaded.head->data);
	g_free(images);
}

void images_trim(Images *images)
{
	int64_t now_us = g_get_monotonic_time();

	for (GList *link = images->loaded.head, *next; link; link = next) {
		struct image *image = link->data;

		next = link->next;
		if (binary_is_mapped(image->binary))
			image->used_us = now_us;
		if (now_us - image->used_us > MAX_UNMAPPED_US ||
		    binaries_is_overwritten(images->binaries, image->binary, true))
			unload(images, image);
	}
}

/* Every 64-bit process has the same vDSO, so the agent reads its own. */
static TallyElf *open_vdso(const Binary *binary)
{
	const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));

	if (!header)
		return NULL;
	g_autoptr(GBytes) bytes =
		g_bytes_new_static(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	g_autoptr(TallyElf) elf = tally_elf_from_bytes(bytes, NULL);

	if (!elf || (!binary->live && g_strcmp0(binary->recorded_id, tally_elf_id(elf)) != 0))
		return NULL;
	return g_steal_pointer(&elf);
}

static TallyElf *open_elf(Images *images, const struct mapping *mapping, uint32_t pid)
{
	Binary *binary = mapping->binary;
	struct record through = { .pid = pid,
				  .mmap = { mapping->start, mapping->end - mapping->start } };

	if (binary_is_vdso(binary)) {
		TallyElf *vdso = open_vdso(binary);

		binary->is_not_elf = !vdso;
		binary_ref(vdso ? binary : NULL);
		return vdso;
	}
	int fd = binaries_pin(images->binaries, binary, &through);
	TallyElf *elf = fd < 0 ? NULL : tally_elf_open(fd, NULL);

	binary->is_not_elf = fd >= 0 && !elf;
	if (binary->is_not_elf)
		binaries_unpin(images->binaries, binary);
	return elf;
}

static void open_debug_file(struct image *image, uint32_t pid)
{
	const Binary *binary = image->binary;
	struct access access = binary->mapper;

	if (tally_elf_section_named(image->elf, ".symtab") &&
	    !tally_elf_section_named(image->elf, ".gnu_debuglink"))
		return;
	/* The first process may be long gone, and its root with it. */
	if (!access.shares_root) {
		struct access sampled = access_of_process((pid_t)pid);

		access = sampled.pid ? sampled : access;
	}
	image->debug_fd = debug_file_open(image->elf, binary->path, &access);
	if (image->debug_fd >= 0)
		image->debug = tally_elf_open(image->debug_fd, NULL);
}

static struct image *load(Images *images, const struct mapping *mapping, uint32_t pid)
{
	TallyElf *elf = open_elf(images, mapping, pid);
	Binary *binary = mapping->binary;

	if (!elf)
		return NULL;
	struct image *image = g_new(struct image, 1);

	*image = (struct image){ .elf = elf, .binary = binary, .debug_fd = -1, .link.data = image };
	if (!binary->id)
		binary->id = g_strdup(tally_elf_id(elf));
	open_debug_file(image, pid);
	image->go = tally_go_table_new(elf);
	image->names = names_new(elf, image->debug, image->go, MAX_NAMES_BYTES);
	image->rules = rules_new(elf, image->debug, image->go, names_fullest_table(image->names),
				 MAX_RULES_BYTES);
	image->bytes = sizeof(*image) + tally_elf_bytes(elf) + rules_bytes(image->rules) +
		       names_bytes(image->names) +
		       (image->debug ? tally_elf_bytes(image->debug) : 0);
	image->used_us = g_get_monotonic_time();
	images->bytes += image->bytes;
	while (images->loaded.head &&
	       (images->bytes > MAX_IMAGES_BYTES || images->loaded.length >= MAX_IMAGES)) {
		struct image *oldest = images->loaded.head->data;

		oldest->binary->was_evicted = true;
		unload(images, oldest);
	}
	g_queue_push_tail_link(&images->loaded, &image->link);
	return binary->image = image;
}

static struct image *reload(Images *images, const struct mapping *mapping, uint32_t pid)
{
	if (ration_is_spent(&images->rebuilding))
		return NULL;
	int64_t before_us = effort_us();
	struct image *image = load(images, mapping, pid);

	ration_charge(&images->rebuilding, effort_us() - before_us);
	return image;
}

struct image *images_get(Images *images, const struct mapping *mapping, uint32_t pid)
{
	Binary *binary = mapping->binary;
	struct image *image = binary->image;

	if (binary->is_not_elf || binaries_is_overwritten(images->binaries, binary, false))
		return NULL;
	if (!image)
		return binary->was_evicted ? reload(images, mapping, pid)
					   : load(images, mapping, pid);
	g_queue_unlink(&images->loaded, &image->link);
	g_queue_push_tail_link(&images->loaded, &image->link);
	return image;
}

bool images_is_intact(Images *images, const struct image *image)
{
	return !binaries_is_overwritten(images->binaries, image->binary, true);
}

/* Linkers lay segments out differently, so a file offset is no address. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *address)
{
	const Elf64_Phdr *segment;

	for (size_t i = 0; (segment = tally_elf_segment(image->elf, i)); i++) {
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = segment->p_vaddr + (offset - segment->p_offset);
			return true;
		}
	}
	return false;
}
