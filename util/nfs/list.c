/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nfs ls */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "common/print.h"
#include "nfs/commands.h"
#include "nfs/walk.h"

struct listing {
	size_t count, room;
	struct entry {
		char *name;
		struct nfs_attr attr;
	} * entries;
};

static const struct {
	char letter;
	const char *name;
} types[] = {
	[NFS_UNKNOWN_TYPE] = { '?', "unknown" },
	[NFS_FILE] = { '-', "file" },
	[NFS_DIRECTORY] = { 'd', "directory" },
	[NFS_BLOCK_DEVICE] = { 'b', "block-device" },
	[NFS_CHARACTER_DEVICE] = { 'c', "character-device" },
	[NFS_SYMLINK] = { 'l', "symlink" },
	[NFS_SOCKET] = { 's', "socket" },
	[NFS_FIFO] = { 'p', "fifo" },
};

static int add_entry(void *context, const char *name,
		     const struct nfs_attr *attr)
{
	struct listing *listing = context;
	struct entry entry = { .attr = *attr };

	if (!strcmp(name, ".") || !strcmp(name, ".."))
		return 0;
	if (listing->count == listing->room) {
		size_t room = MAX(2 * listing->room, 64);
		struct entry *more = reallocarray(listing->entries, room,
						  sizeof(*more));

		if (!more)
			return fail("out of memory");
		listing->entries = more;
		listing->room = room;
	}
	entry.name = strdup(name);
	if (!entry.name)
		return fail("out of memory");
	listing->entries[listing->count++] = entry;
	return 0;
}

static int by_name(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return strcmp(a->name, b->name);
}

/* As "ls -h" does: rounded up, and with a decimal below 10. */
static void print_size(uint64_t size, bool has_units)
{
	const char *prefix = "KMGTPE";
	uint64_t unit = KIB, tenths;

	if (!has_units || size < KIB) {
		printf("%12" PRIu64, size);
		return;
	}
	for (; howmany(size, unit) >= KIB; prefix++)
		unit *= KIB;
	tenths = size / unit * 10 + howmany(size % unit * 10, unit);
	if (tenths < 100)
		printf("%11.1f%c", (double)tenths / 10, *prefix);
	else
		printf("%11" PRIu64 "%c", howmany(size, unit), *prefix);
}

static void print_attr(const struct nfs_attr *attr, bool has_units)
{
	char mode[] = "?rwxrwxrwx", date[32] = "";
	time_t mtime = attr->mtime;
	struct tm local;

	if (attr->type == NFS_UNKNOWN_TYPE) {
		printf("%-10s %5s %5s %12s %16s ", "?", "?", "?", "?", "?");
		return;
	}
	mode[0] = types[attr->type].letter;
	for (unsigned int bit = 0; bit < 9; bit++)
		if (!(attr->rights.mode & 1U << bit))
			mode[9 - bit] = '-';
	/* The sticky bit, set-group-ID and set-user-ID. */
	for (unsigned int bit = 0; bit < 3; bit++) {
		char *letter = &mode[9 - 3 * bit];

		if (attr->rights.mode & (uint32_t)S_ISVTX << bit)
			*letter = (*letter == 'x' ? "tss" : "TSS")[bit];
	}
	if (localtime_r(&mtime, &local))
		strftime(date, sizeof(date), "%F %R", &local);
	printf("%s %5" PRIu32 " %5" PRIu32 " ", mode, attr->rights.uid,
	       attr->rights.gid);
	print_size(attr->size, has_units);
	printf(" %s ", date);
}

static json_object *entry_json(const struct entry *entry)
{
	const struct nfs_attr *attr = &entry->attr;
	json_object *object = json_object_new_object();

	json_add_text(object, "name", entry->name);
	json_add_text(object, "type", types[attr->type].name);
	if (attr->type == NFS_UNKNOWN_TYPE)
		return object;
	json_add_number(object, "size", attr->size);
	json_add_number(object, "mode", attr->rights.mode);
	json_add_number(object, "uid", attr->rights.uid);
	json_add_number(object, "gid", attr->rights.gid);
	json_add_number(object, "mtime", attr->mtime);
	return object;
}

static void print_listing(const struct listing *listing,
			  const struct nfs_job *job)
{
	json_object *list = job->json ? json_object_new_array() : NULL;

	for (size_t i = 0; i < listing->count; i++) {
		const struct entry *entry = &listing->entries[i];

		if (job->json) {
			json_object_array_add(list, entry_json(entry));
			continue;
		}
		if (job->long_list)
			print_attr(&entry->attr, job->has_units);
		print_text(stdout, entry->name);
		putchar('\n');
	}
	if (job->json)
		json_print(job->json, list);
}

int nfs_ls(struct nfs *nfs, const struct nfs_job *job)
{
	struct listing listing = { 0 };
	struct place place;
	int err;

	if (walk_to_existing(nfs, job->remote, &place))
		return -1;
	if (place.node.attr.type == NFS_DIRECTORY)
		err = nfs_check(nfs_list(nfs, &place.node.handle, add_entry,
					 &listing),
				"list", place.path);
	else
		err = add_entry(&listing, last_name(job->remote),
				&place.node.attr);
	if (!err && listing.count)
		qsort(listing.entries, listing.count, sizeof(*listing.entries),
		      by_name);
	if (!err)
		print_listing(&listing, job);
	while (listing.count)
		free(listing.entries[--listing.count].name);
	free(listing.entries);
	return err;
}
