#include "agent/bpf/kernel_layout.h"

#include <glib.h>
#include <linux/btf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tally/base/units.h"

#define READ_BYTES (16 * KIB)
#define MAX_SECTION_BYTES (64 * MIB)
/* Of typedefs, pointers and unnamed members, one inside another. */
#define MAX_NESTING 8
/* For the whole search, since unnamed members that hold each other would multiply. */
#define MAX_MEMBERS 100000
/* Kinds that older headers lack. */
enum { KIND_DECL_TAG = 17, KIND_TYPE_TAG, KIND_ENUM64, KINDS };

struct section {
	uint64_t offset, size;
	GByteArray *bytes; /* what has been read so far, unless the file is mapped */
};

struct btf_file {
	int fd;
	uint8_t *map; /* of the whole file, or MAP_FAILED */
	struct section types, names;
	GArray *places; /* of type 1, 2 and so on, and then of the first that has not been read */
	unsigned members_left;
};

/* All zeros for one that does not exist. */
struct type {
	struct btf_type head;
	unsigned kind, n_items;
	uint32_t rest; /* the place of what follows its head */
};

/* A type, and where it lies in another. */
struct field {
	uint32_t type, offset;
};

static bool read_up_to(const struct btf_file *file, struct section *section, uint64_t end)
{
	uint8_t block[READ_BYTES];

	while (section->bytes->len < end) {
		ssize_t got = pread(file->fd, block, sizeof(block),
				    (off_t)(section->offset + section->bytes->len));

		if (got <= 0)
			return false;
		g_byte_array_append(section->bytes, block, got);
	}
	return true;
}

/* NULL if the section does not have these bytes. They last until the next call. */
static const uint8_t *reach(const struct btf_file *file, struct section *section, uint64_t place,
			    size_t size)
{
	if (place + size > section->size)
		return NULL;
	if (file->map != MAP_FAILED)
		return file->map + section->offset + place;
	return read_up_to(file, section, place + size) ? section->bytes->data + place : NULL;
}

static bool copy_out(struct btf_file *file, uint64_t place, void *into, size_t size)
{
	const uint8_t *bytes = reach(file, &file->types, place, size);

	return bytes && memcpy(into, bytes, size);
}

static bool is_named(struct btf_file *file, uint32_t place, const char *name)
{
	size_t size = strlen(name) + 1;
	const uint8_t *bytes = reach(file, &file->names, place, size);

	return bytes && memcmp(bytes, name, size) == 0;
}

static struct type type_of(struct btf_file *file, uint32_t id)
{
	/* What follows a head: a fixed part, and a part for each of its items. */
	static const uint8_t sizes[KINDS][2] = {
		[BTF_KIND_INT] = { 4, 0 },     [BTF_KIND_ARRAY] = { 12, 0 },
		[BTF_KIND_STRUCT] = { 0, 12 }, [BTF_KIND_UNION] = { 0, 12 },
		[BTF_KIND_ENUM] = { 0, 8 },    [BTF_KIND_FUNC_PROTO] = { 0, 8 },
		[BTF_KIND_VAR] = { 4, 0 },     [BTF_KIND_DATASEC] = { 0, 12 },
		[KIND_DECL_TAG] = { 4, 0 },    [KIND_ENUM64] = { 0, 12 },
	};
	struct type type;

	for (uint32_t at = MIN(id, file->places->len); at; at++) {
		uint32_t place = g_array_index(file->places, uint32_t, at - 1);

		if (!copy_out(file, place, &type.head, sizeof(type.head)))
			break;
		type.kind = type.head.info >> 24 & 0x1f;
		type.n_items = BTF_INFO_VLEN(type.head.info);
		type.rest = place + sizeof(type.head);
		if (type.kind >= KINDS)
			break;

		uint32_t next =
			type.rest + sizes[type.kind][0] + sizes[type.kind][1] * type.n_items;

		if (at == file->places->len)
			g_array_append_val(file->places, next);
		if (at == id)
			return type;
	}
	return (struct type){ 0 };
}

/* The structure behind any typedefs, qualifiers, pointers and arrays. */
static struct type structure_of(struct btf_file *file, uint32_t id)
{
	for (int depth = 0; depth < MAX_NESTING; depth++) {
		struct type type = type_of(file, id);

		if (!type.kind || type.kind == BTF_KIND_STRUCT || type.kind == BTF_KIND_UNION)
			return type;
		id = type.head.type;
		if (type.kind == BTF_KIND_ARRAY && !copy_out(file, type.rest, &id, sizeof(id)))
			break;
	}
	return (struct type){ 0 };
}

/* Its type is 0 if there is none. A randomized layout puts members inside an unnamed one. */
static struct field find_member(struct btf_file *file, uint32_t id, const char *name, int depth)
{
	struct type owner = structure_of(file, id);
	struct btf_member member;

	for (unsigned i = 0; i < owner.n_items && file->members_left; i++) {
		file->members_left--;
		if (!copy_out(file, owner.rest + i * sizeof(member), &member, sizeof(member)))
			break;

		struct field found = { 0 };

		if (is_named(file, member.name_off, name))
			found.type = member.type;
		else if (!member.name_off && depth < MAX_NESTING)
			found = find_member(file, member.type, name, depth + 1);
		if (found.type)
			return (struct field){
				found.type, found.offset + BTF_MEMBER_BIT_OFFSET(member.offset) / 8
			};
	}
	return (struct field){ 0 };
}

/* For a path such as "thread.fsbase". Sets `*offset`, and returns the field's type or 0. */
static uint32_t find_field(struct btf_file *file, uint32_t id, const char *path, uint32_t *offset)
{
	g_auto(GStrv) names = g_strsplit(path, ".", -1);

	*offset = 0;
	for (char **name = names; *name; name++) {
		struct field field = find_member(file, id, *name, 0);

		id = field.type;
		*offset += field.offset;
	}
	return id;
}

static uint32_t find_structure(struct btf_file *file, const char *name)
{
	struct type type;

	for (uint32_t id = 1; (type = type_of(file, id)).kind; id++)
		if (type.kind == BTF_KIND_STRUCT && is_named(file, type.head.name_off, name))
			return id;
	return 0;
}

static bool find_fields(struct btf_file *file, struct kernel_layout *layout)
{
	uint32_t task = find_structure(file, "task_struct");
	uint32_t pid = find_field(file, task, "thread_pid", &layout->task_pid);
	uint32_t upid = find_field(file, pid, "numbers", &layout->pid_upids);
	uint32_t space = find_field(file, upid, "ns", &layout->upid_namespace);

	layout->upid_size = structure_of(file, upid).head.size;
	return find_field(file, task, "group_leader", &layout->task_leader) &&
	       (find_field(file, task, "thread.fsbase", &layout->task_thread_pointer) ||
		find_field(file, task, "thread.uw.tp_value", &layout->task_thread_pointer)) &&
	       find_field(file, pid, "level", &layout->pid_level) &&
	       find_field(file, upid, "nr", &layout->upid_number) &&
	       find_field(file, space, "ns.inum", &layout->namespace_inode);
}

bool kernel_layout_read(int fd, struct kernel_layout *layout)
{
	struct btf_header header;
	struct stat status;

	if (fstat(fd, &status) != 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != BTF_MAGIC || header.type_len > MAX_SECTION_BYTES ||
	    header.str_len > MAX_SECTION_BYTES)
		return false;

	g_autoptr(GByteArray) types = g_byte_array_new(), names = g_byte_array_new();
	g_autoptr(GArray) places = g_array_new(false, true, sizeof(uint32_t));
	struct btf_file file = {
		fd,
		MAP_FAILED,
		{ (uint64_t)header.hdr_len + header.type_off, header.type_len, types },
		{ (uint64_t)header.hdr_len + header.str_off, header.str_len, names },
		g_array_set_size(places, 1),
		MAX_MEMBERS
	};
	uint64_t end =
		MAX(file.types.offset + file.types.size, file.names.offset + file.names.size);

	if (end <= (uint64_t)status.st_size)
		file.map = mmap(NULL, end, PROT_READ, MAP_PRIVATE, fd, 0);

	bool found = find_fields(&file, layout);

	if (file.map != MAP_FAILED)
		munmap(file.map, end);
	return found;
}
