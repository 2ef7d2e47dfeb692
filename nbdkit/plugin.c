/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Serves an NFS file or an NVMe namespace over NBD, with a handle for each
 * connection.
 *
 * Every write is durable before it is answered. An unstable one could be lost
 * in a restart of the server, and an NBD client cannot be asked to send it
 * again. Nothing is cached either, so all connections see one disk.
 */
#include "config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bytes.h"
#include "disk.h"

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL
#define MIN_PREFERRED_SIZE 4096
/* What NBD lets every client count on. */
#define MAX_REQUEST_SIZE (32 << 20)

static const char *url;

static int configure(const char *key, const char *value)
{
	if (strcmp(key, "url") != 0) {
		nbdkit_error("there is no parameter '%s', only url", key);
		return -1;
	}
	if (url) {
		nbdkit_error("url is given twice");
		return -1;
	}
	url = value;
	return 0;
}

static int check_configuration(void)
{
	if (url)
		return 0;
	nbdkit_error("give url=nfs://HOST/PATH or url=nvme://HOST/NQN/NSID");
	return -1;
}

static _Noreturn void probe_and_exit(int report)
{
	struct disk *disk = disk_open(url, true);
	const bool is_open = disk != NULL;

	if (disk)
		disk_close(disk);
	_exit(write(report, &is_open, 1) != 1);
}

/*
 * This is the last moment at which the user sees an error, and nbdkit may yet
 * fork. Open devices do not survive that, and librdmacm never closes them, so a
 * child tries the URL. It reports by a pipe, in case SIGCHLD is ignored.
 */
static int probe(void)
{
	bool is_open = false;
	int report[2];
	pid_t child;

	if (pipe2(report, O_CLOEXEC)) {
		nbdkit_error("cannot make a pipe: %s", strerror(errno));
		return -1;
	}
	child = fork();
	if (!child)
		probe_and_exit(report[1]);
	if (child < 0)
		nbdkit_error("cannot fork: %s", strerror(errno));
	close(report[1]);
	if (child > 0) {
		if (TEMP_FAILURE_RETRY(read(report[0], &is_open, 1)) != 1)
			nbdkit_error("the process that tried %s has died", url);
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	}
	close(report[0]);
	return is_open ? 0 : -1;
}

static void *open_connection(int is_read_only)
{
	return disk_open(url, is_read_only);
}

static void close_connection(void *disk)
{
	disk_close(disk);
}

static const struct rdmastor_info *info_of(const struct disk *disk)
{
	return disk->info;
}

static const char *describe(void *disk)
{
	return info_of(disk)->protocol;
}

static int64_t get_size(void *disk)
{
	return (int64_t)info_of(disk)->size;
}

/* Told of a larger minimum, nbdcopy and fio would fail rather than pad. */
static int get_block_sizes(void *disk, uint32_t *minimum, uint32_t *preferred,
			   uint32_t *maximum)
{
	const uint32_t block = info_of(disk)->block_size;

	*minimum = 1;
	*preferred = block > MIN_PREFERRED_SIZE ? block : MIN_PREFERRED_SIZE;
	*maximum = MAX_REQUEST_SIZE;
	return 0;
}

static int can_write(void *disk)
{
	return !(info_of(disk)->flags & RDMASTOR_READ_ONLY);
}

static int can_trim(void *disk)
{
	return !!(info_of(disk)->flags & RDMASTOR_CAN_DISCARD);
}

/* A hole in a file reads as zeros. Discarded blocks need not. */
static int can_zero(void *disk)
{
	return can_trim(disk) && !strncmp(info_of(disk)->protocol, "NFS", 3);
}

static int can_fua(void *disk)
{
	return NBDKIT_FUA_NATIVE;
}

static int always(void *disk)
{
	return 1;
}

static int serve_read(void *disk, void *buffer, uint32_t length,
		      uint64_t offset, uint32_t flags)
{
	return read_bytes(disk, buffer, length, offset);
}

static int serve_write(void *disk, const void *buffer, uint32_t length,
		       uint64_t offset, uint32_t flags)
{
	return write_bytes(disk, buffer, length, offset);
}

/* Only NVMe's discards are left for it to make durable. */
static int serve_flush(void *disk, uint32_t flags)
{
	return disk_run(disk,
			(struct rdmastor_request){ .op = RDMASTOR_FLUSH });
}

static int discard(void *disk, uint32_t length, uint64_t offset, uint32_t flags)
{
	const int result = discard_bytes(disk, length, offset);

	return !result && flags & NBDKIT_FLAG_FUA ? serve_flush(disk, 0) :
						    result;
}

/* It is only advice, so a file system that has no holes may ignore it. */
static int serve_trim(void *disk, uint32_t length, uint64_t offset,
		      uint32_t flags)
{
	return discard(disk, length, offset, flags) < 0 ? -1 : 0;
}

/* After EOPNOTSUPP nbdkit writes zeros, unless the client wanted it fast. */
static int serve_zero(void *disk, uint32_t length, uint64_t offset,
		      uint32_t flags)
{
	const int result = flags & NBDKIT_FLAG_MAY_TRIM ?
				   discard(disk, length, offset, flags) :
				   1;

	if (result > 0)
		nbdkit_set_error(EOPNOTSUPP);
	return result ? -1 : 0;
}

static struct nbdkit_plugin plugin = {
	.name = "rdmastor",
	.longname = "NFS and NVMe over RDMA",
	.version = PACKAGE_VERSION,
	.config = configure,
	.config_complete = check_configuration,
	.config_help =
		"[url=]URL  (required) nfs://HOST/PATH or nvme://HOST/NQN/NSID",
	.magic_config_key = "url",
	.get_ready = probe,
	.open = open_connection,
	.close = close_connection,
	/* When it quits, nbdkit closes none, and each handle has a thread. */
	.unload = disk_close_all,
	.export_description = describe,
	.get_size = get_size,
	.block_size = get_block_sizes,
	.can_write = can_write,
	.can_trim = can_trim,
	.can_zero = can_zero,
	.can_fast_zero = always,
	.can_fua = can_fua,
	.can_multi_conn = always,
	.pread = serve_read,
	.pwrite = serve_write,
	.flush = serve_flush,
	.trim = serve_trim,
	.zero = serve_zero,
};

struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
