/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Mappings are registered with a userfaultfd in write-protect mode and never
 * protected. They take no faults, but the kernel reports when they are
 * unmapped, moved or emptied, and holds the thread that did it until the event
 * has been read. That thread may be inside free(), with any lock held, so our
 * reader takes no lock and never allocates: it only writes to a ring.
 *
 * A change is in plain sight from before its address can be reused:
 *
 *   1. The kernel counts it as pending, under the lock of the address space.
 *   2. The reader raises a flag, and reads the event.
 *   3. The thread that made the change wakes, and ends the count.
 *   4. The reader publishes it, before or after step 3, and lowers the flag.
 *
 * Whoever sees no count, and then no flag, thus finds it in the ring.
 *
 * madvise() alone reports first and discards afterwards. Pages that are pinned
 * in between go stale unreported, so a cache must pin only what its caller is
 * using, or what a trusted entry holds already.
 *
 * shmat(SHM_REMAP) and MADV_GUARD_INSTALL discard pages with no event.
 */
#include "mem/monitor.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "mem/maps.h"

#define SELF_TEST_PATIENCE_MSEC 10000

static struct {
	atomic_int fd;
	/* Events may have left the kernel and not yet reached the ring. */
	atomic_bool reading;
	/* How many changes have been published. */
	_Atomic uint64_t head;

	pthread_mutex_t start_lock;
	/* The process that has tried to start it, with or without success. */
	pid_t tried_by;
} monitor = { .fd = -1, .start_lock = PTHREAD_MUTEX_INITIALIZER };

static struct {
	atomic_uintptr_t start;
	atomic_uintptr_t end;
} ring[RS_MONITOR_RING];

/* The kernel's side */

static bool enroll(int fd, struct rs_range range)
{
	struct uffdio_register request = {
		.range = { range.start, rs_range_len(range) },
		.mode = UFFDIO_REGISTER_MODE_WP,
	};

	return !ioctl(fd, UFFDIO_REGISTER, &request);
}

/*
 * The kernel answers EAGAIN for a pending event before it looks at the range.
 * An empty range is then refused at once, with no lock taken and no page table
 * walked.
 */
static bool none_pending(int fd)
{
	struct uffdio_writeprotect nothing = { 0 };

	return ioctl(fd, UFFDIO_WRITEPROTECT, &nothing) && errno == EINVAL;
}

static bool await_event(int fd, int msec)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	return poll(&input, 1, msec) > 0;
}

/* The destination of a move has an event of its own, if it was watched. */
static struct rs_range range_lost(const struct uffd_msg *event)
{
	if (event->event == UFFD_EVENT_REMAP)
		return (struct rs_range){ event->arg.remap.from,
					  event->arg.remap.from +
						  event->arg.remap.len };
	return (struct rs_range){ event->arg.remove.start,
				  event->arg.remove.end };
}

/* The ring and its writer */

static void publish(struct rs_range gone)
{
	uint64_t head = atomic_load(&monitor.head);

	atomic_store(&ring[head % RS_MONITOR_RING].start, gone.start);
	atomic_store(&ring[head % RS_MONITOR_RING].end, gone.end);
	atomic_store(&monitor.head, head + 1);
}

uint64_t rs_monitor_cursor(void)
{
	return atomic_load(&monitor.head);
}

bool rs_monitor_next(uint64_t *cursor, struct rs_range *gone)
{
	uint64_t head = atomic_load(&monitor.head);

	if (rs_likely(*cursor == head))
		return false;
	gone->start = atomic_load(&ring[*cursor % RS_MONITOR_RING].start);
	gone->end = atomic_load(&ring[*cursor % RS_MONITOR_RING].end);

	/* After the copy, and the slot at the head may be half written. */
	head = atomic_load(&monitor.head);
	if (head - *cursor < RS_MONITOR_RING) {
		++*cursor;
	} else {
		*gone = (struct rs_range){ 0, UINTPTR_MAX };
		*cursor = head;
	}
	return true;
}

/*
 * It never stops. Closing the descriptor would not end the watching while a
 * child has a copy, and munmap() would then wait for ever.
 */
static void *reader_main(void *arg)
{
	int fd = (int)(intptr_t)arg;
	struct uffd_msg events[16];

	for (;;) {
		ssize_t len;

		if (!await_event(fd, -1))
			continue;
		atomic_store(&monitor.reading, true);
		len = read(fd, events, sizeof(events));
		/* The application closed it. The flag stays up for good. */
		if (len < 0 && errno == EBADF)
			return NULL;
		for (ssize_t i = 0; i < len / (ssize_t)sizeof(*events); i++)
			publish(range_lost(&events[i]));
		atomic_store(&monitor.reading, false);
	}
}

bool rs_monitor_settled(void)
{
	return none_pending(atomic_load(&monitor.fd)) &&
	       !atomic_load(&monitor.reading);
}

static bool is_watchable(const struct rs_maps_span *span)
{
	const unsigned int needed = RS_MAPS_ANONYMOUS | RS_MAPS_WRITABLE;

	return (span->traits & needed) == needed;
}

static bool may_have_gone(struct rs_range range, uint64_t cursor)
{
	struct rs_range gone;

	if (!rs_monitor_settled())
		return true;
	while (rs_monitor_next(&cursor, &gone))
		if (gone.start < range.end && range.start < gone.end)
			return true;
	return false;
}

static bool is_replaced(const struct rs_maps_span *then,
			const struct rs_maps_span *now, uint64_t cursor)
{
	return now->range.start != then->range.start ||
	       now->range.end != then->range.end ||
	       now->traits != then->traits ||
	       (is_watchable(now) && may_have_gone(now->range, cursor));
}

/*
 * The kernel merges neighbouring mappings, so @whole may end in memory that
 * another thread replaces or grows before we enroll it. We then cut the new
 * mapping in two, and enrolling the piece outside lets the kernel join it up
 * again. Such a piece shows as a neighbour that has been replaced, unless it
 * looks just like an unwatched one.
 */
static bool enroll_and_rejoin(int fd, struct rs_range whole)
{
	uint64_t cursor = rs_monitor_cursor();
	struct rs_maps_span before[2], after[2];

	rs_maps_flanks(whole, before);
	if (!enroll(fd, whole))
		return false;
	rs_maps_flanks(whole, after);
	for (size_t i = 0; i < RS_ARRAY_SIZE(after); i++) {
		struct rs_range piece = after[i].range;

		if (after[i].traits & RS_MAPS_ANONYMOUS &&
		    (piece.end == whole.start || piece.start == whole.end) &&
		    is_replaced(&before[i], &after[i], cursor))
			enroll(fd, piece);
	}
	return true;
}

/* Registering part of a mapping would split it, which breaks its mremap(). */
bool rs_monitor_watch(struct rs_range range)
{
	int fd = atomic_load(&monitor.fd);
	struct rs_maps_span span;

	return fd >= 0 && !rs_maps_query(range, &span) && is_watchable(&span) &&
	       enroll_and_rejoin(fd, span.range);
}

/* The self-test, which plays the reader before there is one */

/* A watched page, and the thread that maps another over it. */
struct trial {
	volatile char *page;
	size_t len;
	pthread_t thread;
	bool running;
};

/* Unlike munmap(), this leaves no hole for the application to move into. */
static void *replace_page(void *arg)
{
	struct trial *trial = arg;

	return mmap((void *)trial->page, trial->len, PROT_READ,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

/* Returns whether the page has gone, which leaves its event pending. */
static bool begin_trial(struct trial *trial)
{
	*trial->page = 1;
	trial->running = !rs_thread_start(&trial->thread, replace_page, trial);
	if (!trial->running)
		return false;
	for (int i = 0; *trial->page && i < SELF_TEST_PATIENCE_MSEC * 10; i++)
		usleep(100);
	return !*trial->page;
}

static void end_trial(struct trial *trial)
{
	if (trial->running)
		pthread_join(trial->thread, NULL);
	trial->running = false;
}

/* Reads one event, which must be that of a trial, and ends that trial. */
static bool read_trial(int fd, struct trial trials[2])
{
	struct uffd_msg event;

	for (int i = 0; read(fd, &event, sizeof(event)) < 0; i++) {
		if (i == SELF_TEST_PATIENCE_MSEC)
			return false;
		await_event(fd, 1);
	}
	for (int i = 0; i < 2; i++) {
		if (event.event == UFFD_EVENT_UNMAP &&
		    range_lost(&event).start == (uintptr_t)trials[i].page) {
			end_trial(&trials[i]);
			return true;
		}
	}
	return false;
}

/*
 * Two changes at once, because Linux before 5.15 has a flag in place of the
 * count, and the first event to be read hides the second.
 */
static const char *run_trials(int fd, struct trial trials[2])
{
	if (!none_pending(fd))
		return "userfaultfd does not tell when it is idle";
	if (!begin_trial(&trials[0]) || !begin_trial(&trials[1]))
		return "the self-test could not run its threads";
	for (int i = 0; i < 2; i++) {
		if (none_pending(fd))
			return "userfaultfd hides a pending event";
		if (!read_trial(fd, trials))
			return "userfaultfd did not report an unmapping";
	}
	return none_pending(fd) ? NULL : "userfaultfd does not settle";
}

/* Returns what is wrong, having closed @fd to free the threads, or NULL. */
static const char *self_test(int fd)
{
	size_t len = (size_t)sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 2 * len, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rs_range range = rs_range_of((struct iovec){ pages, 2 * len });
	struct trial trials[2] = { { .page = pages, .len = len },
				   { .page = pages + len, .len = len } };
	struct rs_maps_span span;
	const char *fault;

	if (pages == MAP_FAILED) {
		close(fd);
		return "there is no memory for the self-test";
	}
	if (rs_maps_query(range, &span))
		fault = "/proc/self/maps cannot be read";
	else if (!enroll(fd, range))
		fault = "userfaultfd has no write-protect mode";
	else
		fault = run_trials(fd, trials);
	if (fault)
		close(fd);
	end_trial(&trials[0]);
	end_trial(&trials[1]);
	munmap(pages, 2 * len);
	return fault;
}

/* Starting, and starting again after fork() */

static int open_userfaultfd(void)
{
	struct uffdio_api api = {
		.api = UFFD_API,
		.features = UFFD_FEATURE_EVENT_UNMAP |
			    UFFD_FEATURE_EVENT_REMAP |
			    UFFD_FEATURE_EVENT_REMOVE,
	};
	int fd = (int)syscall(SYS_userfaultfd,
			      O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
	int err;

	if (fd < 0)
		return -errno;
	if (!ioctl(fd, UFFDIO_API, &api))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static void warn_uncached(const char *fault, const char *detail)
{
	rs_warn("registrations will not be cached, so large transfers are "
		"slower: %s%s. The cache needs Linux 5.15 or later with "
		"userfaultfd's write-protect mode, /proc, and a seccomp "
		"profile that allows the userfaultfd system call\n",
		fault, detail);
}

static void launch(void)
{
	int fd = open_userfaultfd();
	const char *fault;
	pthread_t reader;

	if (fd < 0) {
		warn_uncached("userfaultfd: ", strerror(-fd));
		return;
	}
	fault = self_test(fd);
	if (fault) {
		warn_uncached(fault, "");
		return;
	}
	if (rs_thread_start(&reader, reader_main, (void *)(intptr_t)fd)) {
		close(fd);
		warn_uncached("no thread could be started", "");
		return;
	}
	pthread_setname_np(reader, "rdmastor-mem");
	pthread_detach(reader);
	atomic_store(&monitor.fd, fd);
}

/* A child has no reader and nothing watched, so every cursor is lapped. */
static void forget_parent(void)
{
	atomic_store(&monitor.fd, -1);
	atomic_store(&monitor.reading, false);
	atomic_fetch_add(&monitor.head, RS_MONITOR_RING);
	monitor.tried_by = 0;
}

static void lock_start(void)
{
	pthread_mutex_lock(&monitor.start_lock);
}

static void unlock_start(void)
{
	pthread_mutex_unlock(&monitor.start_lock);
}

/* Both descriptors act on the parent's memory. */
static void reset_in_child(void)
{
	int fd = atomic_load(&monitor.fd);

	if (fd >= 0)
		close(fd);
	rs_maps_close();
	forget_parent();
	unlock_start();
}

static void handle_forks(void)
{
	pthread_atfork(lock_start, unlock_start, reset_in_child);
}

bool rs_monitor_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pid_t self = getpid();

	pthread_once(&once, handle_forks);
	lock_start();
	if (monitor.tried_by != self) {
		/* A raw fork runs no handlers. */
		if (monitor.tried_by)
			forget_parent();
		monitor.tried_by = self;
		/* First, since it may take the place of a parent's. */
		rs_maps_open();
		launch();
		if (atomic_load(&monitor.fd) < 0)
			rs_maps_close();
	}
	unlock_start();
	return atomic_load(&monitor.fd) >= 0;
}
