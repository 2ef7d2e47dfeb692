/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The memory of a path store: a file that outlives its processes, or our own.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conn/path_store.h"

/* "rdmspath", on a little-endian host. */
#define MAGIC UINT64_C(0x68746170736d6472)

static size_t size_for(size_t slot_count)
{
	return sizeof(struct rs_path_segment) +
	       slot_count * RS_PATH_SLOT_WORDS * sizeof(uint64_t);
}

int rs_path_store_name(char *name, size_t size, const char *folder,
		       const struct rs_sa_port *port)
{
	int len = snprintf(name, size,
			   "%s/rdmastor-paths-%u-%016" PRIx64 "-%016" PRIx64
			   ".v%d",
			   folder, geteuid(),
			   (uint64_t)be64toh(port->gid.global.subnet_prefix),
			   (uint64_t)be64toh(port->gid.global.interface_id),
			   RS_PATH_STORE_VERSION);

	return len < 0 || (size_t)len >= size ? -ENAMETOOLONG : 0;
}

/*
 * It gets its name only once it is whole, so a process that dies leaves
 * nothing. All of it is allocated, since a hole on a full file system would
 * mean SIGBUS.
 */
static int make_file(const char *folder, const char *name,
		     const struct rs_sa_port *port)
{
	const struct rs_path_segment header = {
		.magic = MAGIC,
		.version = RS_PATH_STORE_VERSION,
		.slot_count = RS_SHARED_PATH_SLOTS,
		.fingerprint = port->fingerprint
	};
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC,
		      S_IRUSR | S_IWUSR),
	    err;
	char unnamed[32];

	if (fd < 0)
		return -errno;
	snprintf(unnamed, sizeof(unnamed), "/proc/self/fd/%d", fd);
	err = -posix_fallocate(fd, 0, (off_t)size_for(RS_SHARED_PATH_SLOTS));
	if (!err &&
	    (fchmod(fd, S_IRUSR | S_IWUSR) ||
	     pwrite(fd, &header, sizeof(header), 0) < 0 ||
	     (linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) &&
	      errno != EEXIST)))
		err = -errno;
	close(fd);
	return err;
}

static int check_file(int fd)
{
	struct rs_path_segment header;
	struct stat file;

	if (fstat(fd, &file))
		return -errno;
	if (!S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
	    file.st_mode & (S_IRWXG | S_IRWXO))
		return -EPERM;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != MAGIC)
		return -EBADMSG;
	if (header.version != RS_PATH_STORE_VERSION)
		return -EPROTONOSUPPORT;
	return header.slot_count == RS_SHARED_PATH_SLOTS &&
			       (size_t)file.st_size ==
				       size_for(RS_SHARED_PATH_SLOTS) ?
		       0 :
		       -EBADMSG;
}

static int open_file(const char *name)
{
	int fd = open(name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	if (fd >= 0)
		return fd;
	return errno == EACCES || errno == ELOOP ? -EPERM : -errno;
}

static int map_file(struct rs_path_store *store, int fd)
{
	void *segment = mmap(NULL, size_for(store->slot_count),
			     PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (segment == MAP_FAILED)
		return -errno;
	store->segment = segment;
	return 0;
}

int rs_path_store_share(struct rs_path_store *store, const char *folder,
			const struct rs_sa_port *port, uint64_t lifetime)
{
	char name[PATH_MAX];
	int err = rs_path_store_name(name, sizeof(name), folder, port);
	int fd = err ? err : open_file(name);

	if (fd == -ENOENT) {
		err = make_file(folder, name, port);
		fd = err ? err : open_file(name);
	}
	if (fd < 0)
		return fd;
	*store = (struct rs_path_store){ .slot_count = RS_SHARED_PATH_SLOTS,
					 .is_shared = true,
					 .lifetime = lifetime };
	err = check_file(fd);
	if (!err)
		err = map_file(store, fd);
	close(fd);
	if (!err)
		rs_path_store_check(store, port);
	return err;
}

const char *rs_path_store_strerror(int err)
{
	if (err == -EPERM)
		return "it is not this user's alone";
	if (err == -EPROTONOSUPPORT)
		return "it is of another version";
	return err == -EBADMSG ? "it is damaged" : strerror(-err);
}

int rs_path_store_create(struct rs_path_store *store, size_t slot_count,
			 uint64_t lifetime)
{
	*store = (struct rs_path_store){ .segment = calloc(
						 1, size_for(slot_count)),
					 .slot_count = slot_count,
					 .lifetime = lifetime };
	return store->segment ? 0 : -ENOMEM;
}

void rs_path_store_close(struct rs_path_store *store)
{
	if (store->is_shared)
		munmap(store->segment, size_for(store->slot_count));
	else
		free(store->segment);
}
