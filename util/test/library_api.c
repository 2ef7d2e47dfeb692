/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The promises of <rdmastor/io.h>, on a file and on a namespace. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#include "test/library.h"

#define SLOTS 16
#define SLOT_SIZE (DISK_SIZE / SLOTS)

SUITE(library, bed_open);

enum backend {
	ON_NFS3,
	ON_NFS41,
	ON_NFS42,
	ON_NVME,
	BACKENDS
};

/* It has DISK_SIZE zeros. */
static void open_backend(enum backend backend, uint64_t seed, int flags)
{
	static const char zeros[DISK_SIZE];

	if (backend == ON_NVME) {
		reset_nvme(seed);
		nvmet.mdts = 2;
		nvmet.capsule_room = seed % 2 * 4 * KIB;
		open_handle(DISK_URL "&depth=16", flags);
		return;
	}
	served_versions = 1U << backend;
	reset_nfs(seed);
	nfsd_add(REMOTE, NFS_FILE, zeros, DISK_SIZE);
	open_handle(FILE_URL "&depth=16&rsize=16384&wsize=16384", flags);
}

static unsigned int write_operation(enum backend backend)
{
	return backend == ON_NVME ? nvme_cmd_write : NFS_WRITE;
}

static void restart(enum backend backend)
{
	if (backend != ON_NVME) {
		nfsd_restart();
		return;
	}
	memcpy(nvmet.cache, nvmet.disk, DISK_SIZE);
	wire_break();
}

#define EACH_BACKEND \
	for (enum backend backend = 0; backend < BACKENDS; backend++)

Test(library, describes_what_it_has_opened)
{
	static const char *const names[] = { "NFS 3", "NFS 4.1", "NFS 4.2",
					     "NVMe" };

	EACH_BACKEND {
		const struct rdmastor_info *info;

		open_backend(backend, 1, O_RDWR);
		info = rdmastor_get_info(handle);
		cr_assert_str_eq(info->protocol, names[backend]);
		cr_assert(info->size == DISK_SIZE && info->depth == 16);
		cr_assert(info->max_read == 16 * KIB &&
			  info->max_write == 16 * KIB);
		cr_assert_eq(info->block_size, backend == ON_NVME ? BLOCK : 1);
		cr_assert_eq(info->flags,
			     backend >= ON_NFS42 ? RDMASTOR_CAN_DISCARD : 0);
		close_handle();
	}
}

Test(library, moves_vectors_of_any_shape_and_length)
{
	static char got[DISK_SIZE];
	struct iovec out[RDMASTOR_MAX_IOV], in[RDMASTOR_MAX_IOV];

	EACH_BACKEND {
		open_backend(backend, 1, O_RDWR);
		for (size_t i = 0, at = 0; i < RDMASTOR_MAX_IOV; i++) {
			const size_t len = i + 1 < RDMASTOR_MAX_IOV ?
						   pick(3) * 127 :
						   DISK_SIZE - at;

			out[i] = (struct iovec){ (char *)sample(DISK_SIZE) + at,
						 len };
			in[i] = (struct iovec){ got + at, len };
			at += len;
		}
		submit((struct rdmastor_request){
			.op = RDMASTOR_WRITE,
			.iov = out,
			.iov_count = RDMASTOR_MAX_IOV });
		/* It has made its own copy of the vector. */
		memset(out, 0, sizeof(out));
		cr_assert_eq(reap().length, DISK_SIZE);
		memset(got, 0, sizeof(got));
		submit((struct rdmastor_request){
			.iov = in, .iov_count = RDMASTOR_MAX_IOV });
		cr_assert_eq(reap().length, DISK_SIZE);
		cr_assert(!memcmp(got, sample(DISK_SIZE), DISK_SIZE));
		cr_assert_eq(pool.mappings, 0, "a key outlives its request");
		close_handle();
	}
}

Test(library, a_read_is_short_only_at_the_end_of_a_file)
{
	static char bytes[4 * DISK_SIZE];

	for (enum backend backend = 0; backend < ON_NVME; backend++) {
		open_backend(backend, 1, O_RDONLY);
		nfsd.short_count = 3000;
		for (uint64_t offset = 5; offset < 2 * DISK_SIZE;
		     offset += 100000) {
			submit((struct rdmastor_request){
				.offset = offset,
				.buffer = bytes,
				.length = sizeof(bytes) });
			cr_assert_eq(reap().length,
				     DISK_SIZE - MIN(offset, DISK_SIZE));
		}
		close_handle();
	}
}

static void refuses(struct rdmastor_request request, int number,
		    const char *words)
{
	cr_assert_eq(rdmastor_submit(handle, &request, 1), -number, "%s",
		     words);
	cr_assert(strstr(rdmastor_error(), words), "%s", rdmastor_error());
}

Test(library, refuses_a_bad_request_at_once)
{
	static const struct iovec huge[] = { { "", SIZE_MAX }, { "", 2 } };
	char bytes[2 * BLOCK];
	const struct {
		struct rdmastor_request request;
		const char *words;
	} bad[] = {
		{ { .op = 4 }, "no operation 4" },
		{ { .flags = RDMASTOR_UNSTABLE }, "flags 0x1" },
		{ { .op = RDMASTOR_WRITE, .flags = 2 }, "flags 0x2" },
		{ { .length = BLOCK }, "either a buffer" },
		{ { .iov_count = 1 }, "either a buffer" },
		{ { .buffer = bytes, .iov = huge }, "either a buffer" },
		{ { .iov = huge, .iov_count = 1025 }, "at most 1024" },
		{ { .iov = huge, .iov_count = 2 }, "too long" },
		{ { .offset = 1, .buffer = bytes }, "not aligned" },
		{ { .buffer = bytes, .length = 511 }, "not aligned" },
		{ { .offset = DISK_SIZE, .buffer = bytes, .length = BLOCK },
		  "out of range" },
		{ { .op = RDMASTOR_DISCARD,
		    .offset = BLOCK,
		    .length = (uint64_t)-BLOCK },
		  "out of range" },
	};

	open_backend(ON_NVME, 1, O_RDWR);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		refuses(bad[i].request, EINVAL, bad[i].words);
	close_handle();
	EACH_BACKEND {
		open_backend(backend, 1, O_RDONLY);
		refuses((struct rdmastor_request){ .op = RDMASTOR_WRITE },
			EBADF, "read-only");
		cr_assert_eq(flush_handle(), 0);
		close_handle();
		open_backend(backend, 1, O_WRONLY);
		refuses((struct rdmastor_request){ 0 }, EBADF, "write-only");
		if (backend < ON_NFS42)
			refuses(
				(struct rdmastor_request){
					.op = RDMASTOR_DISCARD },
				EOPNOTSUPP, "cannot discard");
		close_handle();
	}
}

Test(library, takes_a_batch_up_to_its_depth_and_gives_each_its_own_status)
{
	static char bytes[SLOTS + 1][BLOCK];
	struct rdmastor_request batch[SLOTS + 1];

	for (size_t i = 0; i <= SLOTS; i++)
		batch[i] = (struct rdmastor_request){ .op = RDMASTOR_WRITE,
						      .offset = i * BLOCK,
						      .buffer = bytes[i],
						      .length = BLOCK,
						      .context = bytes[i] };
	EACH_BACKEND {
		unsigned int failures = 0, seen = 0;

		open_backend(backend, 1, O_RDWR);
		script(write_operation(backend), 3, 3,
		       backend == ON_NVME ? NVME_SC_DNR | NVME_SC_CAP_EXCEEDED :
					    NFS_NOSPC);
		cr_assert_eq(rdmastor_submit(handle, batch, SLOTS + 1), SLOTS);
		refuses(batch[SLOTS], EAGAIN, "not yet reaped");
		for (size_t i = 0; i < SLOTS; i++) {
			const struct rdmastor_completion done = reap();

			cr_assert(!done.status || done.status == -ENOSPC);
			failures += done.status != 0;
			seen |= 1U << ((char *)done.context - *bytes) / BLOCK;
		}
		cr_assert(failures == 1 && seen == (1U << SLOTS) - 1);
		cr_assert_eq(rdmastor_reap(handle, NULL, 1, -1), 0);
		close_handle();
	}
}

Test(library, discards_where_the_server_can)
{
	static const char zeros[BLOCK];
	char bytes[BLOCK];

	for (enum backend backend = ON_NFS42; backend < BACKENDS; backend++) {
		open_backend(backend, backend, O_RDWR);
		cr_assert_eq(write_sample(0, 3 * BLOCK, 0, 0), 0);
		cr_assert_eq(run_request((struct rdmastor_request){
				     .op = RDMASTOR_DISCARD,
				     .offset = BLOCK,
				     .length = BLOCK }),
			     0);
		run_request((struct rdmastor_request){
			.offset = BLOCK, .buffer = bytes, .length = BLOCK });
		cr_assert(!memcmp(bytes, zeros, BLOCK));
		expect_sample(0, BLOCK, 0);
		expect_sample(2 * BLOCK, BLOCK, 0);
		if (backend == ON_NFS42)
			cr_assert(!nfsd_find(REMOTE)->dirty_to,
				  "a restart would fill the hole again");
		close_handle();
	}
}

Test(library, a_plain_write_outlasts_a_restart_and_needs_no_flush)
{
	EACH_BACKEND {
		open_backend(backend, 1, O_RDWR);
		cr_assert_eq(write_sample(0, 64 * KIB, 0, 0), 0);
		restart(backend);
		expect_sample(0, 64 * KIB, 0);
		cr_assert_eq(flush_handle(), 0);
		close_handle();
	}
}

Test(library, each_flush_that_overlaps_a_loss_reports_it)
{
	EACH_BACKEND {
		open_backend(backend, 1, O_RDWR);
		cr_assert_eq(write_sample(0, BLOCK, 0, RDMASTOR_UNSTABLE), 0);
		cr_assert_eq(flush_handle(), 0);
		restart(backend);
		cr_assert_eq(flush_handle(), 0);

		cr_assert_eq(write_sample(BLOCK, BLOCK, 0, RDMASTOR_UNSTABLE),
			     0);
		restart(backend);
		/* A later write does not make up for it. */
		cr_assert_eq(write_sample(2 * BLOCK, BLOCK, 0,
					  RDMASTOR_UNSTABLE),
			     0);
		for (int i = 0; i < 2; i++)
			submit((struct rdmastor_request){
				.op = RDMASTOR_FLUSH });
		cr_assert(reap().status == -ENODATA);
		cr_assert(reap().status == -ENODATA);
		cr_assert_eq(flush_handle(), 0);
		expect_sample(0, BLOCK, 0);
		close_handle();
	}
}

static bool is_durable(enum backend backend, size_t len)
{
	const char *bytes = backend == ON_NVME ? nvmet.disk :
						 nfsd_find(REMOTE)->bytes;

	return !memcmp(bytes, sample(len), len);
}

/* The write is split, and a flush that does not cover it runs beside it. */
Test(library, the_first_flush_after_a_write_reports_its_loss)
{
	for (unsigned int seed = 0; seed < 30; seed++) {
		EACH_BACKEND {
			const size_t len = seed % 2 ? 32 * KIB : BLOCK;

			open_backend(backend, seed, O_RDWR);
			if (seed % 2)
				script(write_operation(backend), 2, 2, RESTART);
			else
				script(backend == ON_NVME ? nvme_cmd_flush :
							    NFS_COMMIT,
				       1, 1, RESTART);
			submit((struct rdmastor_request){
				.op = RDMASTOR_WRITE,
				.flags = RDMASTOR_UNSTABLE,
				.buffer = (char *)sample(len),
				.length = len });
			submit((struct rdmastor_request){
				.op = RDMASTOR_FLUSH });
			reap();
			reap();
			cr_assert(flush_handle() == -ENODATA ||
					  is_durable(backend, len),
				  "seed %u on %d", seed, backend);
			cr_assert_eq(flush_handle(), 0);
			close_handle();
		}
	}
}

static void *reap_one(void *done)
{
	return rdmastor_reap(handle, done, 1, -1) ? done : NULL;
}

/* The wire fails a wait that never ends. */
Test(library, of_several_threads_that_reap_none_waits_in_vain)
{
	struct rdmastor_completion done[4];
	pthread_t threads[4];
	unsigned int reaped = 0;

	open_backend(ON_NFS3, 1, O_RDWR);
	script(NFS_COMMIT, 1, 1, IGNORE);
	script(NFS_COMMIT, 2, 2, NFS_NOSPC);
	submit((struct rdmastor_request){ .op = RDMASTOR_FLUSH });
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		cr_assert(
			!pthread_create(&threads[i], NULL, reap_one, &done[i]));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		void *got;

		pthread_join(threads[i], &got);
		if (!got)
			continue;
		reaped++;
		rdmastor_reap(handle, NULL, 0, 0);
		cr_assert(strstr(done[i].reason, "No space"));
	}
	cr_assert_eq(reaped, 1);
	close_handle();
}

Test(library, fails_in_time_and_works_again_once_the_server_is_back)
{
	char bytes[BLOCK];

	EACH_BACKEND {
		struct rdmastor_completion done;
		double began;

		open_backend(backend, 1, O_RDWR);
		cr_assert_eq(write_sample(0, BLOCK, 0, 0), 0);
		wire.is_cut[0] = true;
		began = now();
		submit((struct rdmastor_request){ .buffer = bytes,
						  .length = BLOCK });
		/* The clock moves only in a sleep. */
		cr_assert(!rdmastor_reap(handle, &done, 1, 0) &&
			  now() <= began);
		cr_assert(!rdmastor_reap(handle, &done, 1, 500));
		cr_assert(now() - began >= 0.5 && now() - began < 0.6);
		done = reap();
		cr_assert_eq(done.status, -ETIMEDOUT);
		cr_assert(strstr(done.reason, "the fake"), "%s", done.reason);
		cr_assert(now() - began > TIMEOUT - 1 &&
			  now() - began < 2 * TIMEOUT);
		wire.is_cut[0] = false;
		expect_sample(0, BLOCK, 0);
		close_handle();
	}
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) == 1;
}

Test(library, the_descriptor_is_readable_while_there_is_something_to_reap)
{
	struct rdmastor_completion done;
	char bytes[2][BLOCK];

	EACH_BACKEND {
		int fd, reaped = 0;

		open_backend(backend, 1, O_RDONLY);
		fd = rdmastor_fd(handle);
		cr_assert(!is_readable(fd));
		for (int i = 0; i < 2; i++)
			submit((struct rdmastor_request){ .buffer = bytes[i],
							  .length = BLOCK });
		/* An empty one completes with no event on the link. */
		submit((struct rdmastor_request){ 0 });
		while (is_readable(fd))
			reaped += rdmastor_reap(handle, &done, 1, 0);
		cr_assert_eq(reaped, 3);
		submit((struct rdmastor_request){ 0 });
		cr_assert(is_readable(fd));
		close_handle();
	}
}

Test(library, close_waits_for_the_writes_under_way)
{
	EACH_BACKEND {
		open_backend(backend, 1, O_RDWR);
		submit((struct rdmastor_request){
			.op = RDMASTOR_WRITE,
			.buffer = (char *)sample(DISK_SIZE),
			.length = DISK_SIZE });
		close_handle();
		cr_assert(backend == ON_NVME ?
				  !memcmp(nvmet.disk, sample(DISK_SIZE),
					  DISK_SIZE) :
				  nfsd_holds(REMOTE, sample(DISK_SIZE),
					     DISK_SIZE));
	}
}

/* Each slot is written again and again, and read back between. */
static void run_verifying_workload(enum backend backend)
{
	static char got[SLOTS][SLOT_SIZE];
	struct rdmastor_request requests[SLOTS];
	unsigned int left = 8 * SLOTS, busy = SLOTS;
	const char *written[SLOTS];

	for (size_t i = 0; i < SLOTS; i++) {
		written[i] = sample(MIB) + i;
		requests[i] = (struct rdmastor_request){
			.op = RDMASTOR_WRITE,
			.offset = i * SLOT_SIZE,
			.buffer = (char *)written[i],
			.length = BLOCK * (1 + pick(SLOT_SIZE / BLOCK)),
			.context = &requests[i]
		};
		submit(requests[i]);
	}
	while (busy--) {
		const struct rdmastor_completion done = reap();
		struct rdmastor_request *request = done.context;
		const size_t i = (size_t)(request - requests);
		const bool has_read = request->op == RDMASTOR_READ;

		cr_assert_eq(done.status, 0, "%s", done.reason);
		cr_assert(!has_read ||
			  !memcmp(got[i], written[i], request->length));
		if (!pick(40))
			restart(backend);
		if (has_read && !left)
			continue;
		left -= has_read;
		if (has_read)
			written[i] = sample(MIB) + pick(MIB - SLOT_SIZE);
		request->op = has_read ? RDMASTOR_WRITE : RDMASTOR_READ;
		request->buffer = has_read ? (char *)written[i] : got[i];
		submit(*request);
		busy++;
	}
}

Test(library, a_random_workload_verifies_through_any_mishaps)
{
	static const int effects[] = { LOSE_REQUEST, LOSE_REPLY, RESTART,
				       IGNORE, DAWDLE };

	for (uint64_t seed = 0; seed < 10; seed++) {
		EACH_BACKEND {
			open_backend(backend, seed, O_RDWR);
			nfsd.grace_seconds = seed % 2 ? 1 : 0;
			pool.limit = seed % 3 * 4;
			for (int i = 0; i < 3; i++) {
				const unsigned int nth = 1 + pick(100);

				script(write_operation(backend), nth, nth,
				       effects[pick(ARRAY_SIZE(effects))]);
			}
			run_verifying_workload(backend);
			close_handle();
		}
	}
}

Test(library, opens_files_as_open_does)
{
	for (served_versions = NFS_V3; served_versions <= NFS_V4_1;
	     served_versions *= 2) {
		reset_nfs(1);
		open_fails(FILE_URL, O_RDWR, ENOENT, REMOTE ": No such file");
		open_fails("nfs://0" EXPORT, O_RDONLY, EISDIR, "directory");
		open_handle(FILE_URL, O_WRONLY | O_CREAT | O_EXCL);
		cr_assert_eq(write_sample(0, 100, 0, 0), 0);
		close_handle();
		cr_assert_eq(nfsd_find(REMOTE)->mode, 0600);
		open_fails(FILE_URL, O_RDWR | O_CREAT | O_EXCL, EEXIST,
			   "exists");
		open_fails(FILE_URL "&readonly", O_RDWR, EROFS, "readonly");
		open_handle(FILE_URL, O_RDWR | O_CREAT | O_SYNC);
		cr_assert_eq(rdmastor_get_info(handle)->size, 100);
		close_handle();
		open_handle(FILE_URL, O_RDWR | O_TRUNC);
		cr_assert(!rdmastor_get_info(handle)->size &&
			  nfsd_holds(REMOTE, "", 0));
		close_handle();

		nfsd_add(EXPORT "/link", NFS_SYMLINK, "nothing", 7);
		open_fails("nfs://0" EXPORT "/link", O_RDWR | O_CREAT | O_EXCL,
			   EEXIST, "exists");
		cr_assert(!nfsd.open_files && !nfsd.has_client);
	}
	served_versions = NFS_V3;
	reset_nfs(1);
	nfsd_add(REMOTE, NFS_FILE, "", 0)->mode = 0444;
	open_fails(FILE_URL, O_RDWR, EACCES, "Permission denied");
	open_fails(FILE_URL, O_RDONLY | O_TRUNC, EINVAL, "need O_WRONLY");
	open_fails(FILE_URL, O_RDWR | O_APPEND, EINVAL, "flags other than");
	open_fails("nfs://0" REMOTE "\r\n", O_RDWR | O_CREAT, EINVAL,
		   "white space");
	open_fails("file:///a", O_RDONLY, EINVAL, "neither nfs://");
	open_fails("nfs://unknown/a", O_RDONLY, ENXIO, "cannot find the host");
	open_fails("nvme://0/" NVME_DISC_SUBSYS_NAME "/1", O_RDONLY, EINVAL,
		   "no namespaces");
	script(CONNECT, wire.seen[CONNECT] + 1, wire.seen[CONNECT] + 2,
	       FI_ENOMEM);
	open_fails(FILE_URL, O_RDONLY, ENOMEM, "ulimit -l");
	open_fails(DISK_URL, O_RDONLY, ENOMEM, "ulimit -l");
	script(CONNECT, 1, ALWAYS, FI_ECONNREFUSED);
	open_fails("nfs://0:2049/a", O_RDONLY, ECONNREFUSED, "20049");
}
