/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/bell.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os.h"

/* How long a ring stays for a watcher to see, and the least until the next. */
#define HOLD_TIME (10 * RS_MSEC)
#define REPEAT_TIME (50 * RS_MSEC)

struct rs_app_thread *rs_app_thread_find(struct rs_list *threads)
{
	struct rs_app_thread *entry;

	rs_list_for_each(entry, threads, struct rs_app_thread, link)
		if (pthread_equal(entry->id, pthread_self()))
			return entry;
	return NULL;
}

struct rs_app_thread *rs_app_thread_add(struct rs_list *threads)
{
	struct rs_app_thread *entry = malloc(sizeof(*entry));

	if (!entry)
		return NULL;
	*entry = (struct rs_app_thread){ .id = pthread_self(),
					 .first_ring = RS_NEVER };
	rs_list_append(threads, &entry->link);
	return entry;
}

void rs_app_threads_clear(struct rs_list *threads)
{
	struct rs_app_thread *entry;

	rs_list_for_each_safe(entry, threads, struct rs_app_thread, link)
		free(entry);
	rs_list_init(threads);
}

int rs_bell_open(struct rs_bell *bell, struct rs_mutex *shared, bool can_sleep)
{
	*bell = (struct rs_bell){
		.fd = can_sleep ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1,
		.next_repeat = RS_NEVER,
	};
	rs_lock_init(&bell->lock, shared);
	rs_list_init(&bell->drives);
	rs_list_init(&bell->watchers);
	return can_sleep && bell->fd < 0 ? -errno : 0;
}

void rs_bell_close(struct rs_bell *bell)
{
	if (bell->repeater)
		rs_thread_stop(bell->repeater);
	rs_app_threads_clear(&bell->watchers);
	if (bell->fd >= 0)
		close(bell->fd);
}

static struct rs_drive *find_drive(const struct rs_bell *bell,
				   struct rs_engine *engine)
{
	struct rs_drive *drive;

	rs_list_for_each(drive, &engine->drives, struct rs_drive, on_engine)
		if (drive->bell == bell)
			return drive;
	return NULL;
}

static void note_drives(struct rs_bell *bell)
{
	struct rs_list *drives = &bell->drives;

	bell->sole_engine = NULL;
	if (!bell->lock.is_own && !rs_list_empty(drives) &&
	    drives->next == drives->prev)
		bell->sole_engine =
			rs_list_first(drives, struct rs_drive, on_bell)->engine;
}

struct rs_drive *rs_drive_get(struct rs_bell *bell, struct rs_engine *engine)
{
	struct rs_drive *drive = find_drive(bell, engine);

	if (drive) {
		drive->users++;
		return drive;
	}
	drive = malloc(sizeof(*drive));
	if (!drive)
		return NULL;
	*drive =
		(struct rs_drive){ .bell = bell, .engine = engine, .users = 1 };
	rs_list_append(&engine->drives, &drive->on_engine);
	rs_lock_inner(&bell->lock);
	rs_list_append(&bell->drives, &drive->on_bell);
	note_drives(bell);
	rs_unlock_inner(&bell->lock);
	/* A thread that is asleep already has not handed this engine over. */
	if (atomic_load(&bell->armed))
		rs_service_call(engine);
	return drive;
}

static void free_drive(struct rs_drive *drive)
{
	rs_list_unlink(&drive->on_engine);
	rs_lock_inner(&drive->bell->lock);
	rs_list_unlink(&drive->on_bell);
	note_drives(drive->bell);
	rs_unlock_inner(&drive->bell->lock);
	free(drive);
}

void rs_drive_put(struct rs_drive *drive)
{
	if (!--drive->users)
		free_drive(drive);
}

void rs_drive_cut(const struct rs_bell *bell, struct rs_engine *engine)
{
	struct rs_drive *drive = find_drive(bell, engine);

	if (drive)
		free_drive(drive);
}

bool rs_engine_is_awaited(struct rs_engine *engine)
{
	const struct rs_drive *drive;

	rs_list_for_each(drive, &engine->drives, struct rs_drive, on_engine)
		if (atomic_load(&drive->bell->armed))
			return true;
	return false;
}

void rs_bell_ring(struct rs_bell *bell)
{
	struct rs_app_thread *watcher;

	rs_list_for_each(watcher, &bell->watchers, struct rs_app_thread, link)
		if (watcher->first_ring == RS_NEVER)
			watcher->first_ring = watcher->last_ring = rs_now();
	atomic_store(&bell->armed, false);
	bell->rung = true;
	eventfd_write(bell->fd, 1);
}

void rs_bell_unwatch(struct rs_bell *bell)
{
	struct rs_app_thread *watcher = rs_app_thread_find(&bell->watchers);

	if (watcher) {
		rs_list_unlink(&watcher->link);
		free(watcher);
	}
}

static uint64_t repeat_time(const struct rs_app_thread *watcher)
{
	if (watcher->first_ring == RS_NEVER)
		return RS_NEVER;
	return watcher->last_ring +
	       rs_max(watcher->last_ring - watcher->first_ring, REPEAT_TIME);
}

static uint64_t repeat_rings(void *arg, bool readable)
{
	struct rs_bell *bell = arg;
	uint64_t now, next = RS_NEVER;
	struct rs_app_thread *watcher;

	rs_lock(&bell->lock);
	now = rs_now();
	rs_list_for_each(watcher, &bell->watchers, struct rs_app_thread, link) {
		if (repeat_time(watcher) <= now) {
			watcher->last_ring = now;
			rs_bell_ring(bell);
		}
		next = rs_min(next, repeat_time(watcher));
	}
	bell->next_repeat = next;
	rs_unlock(&bell->lock);
	return next;
}

/* Whether the watchers can do without the ring, given that it is repeated. */
static bool can_end_ring(struct rs_bell *bell)
{
	const struct rs_app_thread *watcher;
	uint64_t next = RS_NEVER;

	rs_list_for_each(watcher, &bell->watchers, struct rs_app_thread, link) {
		if (rs_now() < watcher->last_ring + HOLD_TIME)
			return false;
		next = rs_min(next, repeat_time(watcher));
	}
	if (next >= bell->next_repeat)
		return true;
	if (!bell->repeater)
		return !rs_thread_start(&bell->repeater, repeat_rings, bell);
	rs_thread_wake(bell->repeater);
	return true;
}

/*
 * Returns false, and does not wait, if another thread is in the engine. While
 * we hold the engine's lock, @drive cannot leave the list.
 */
static bool visit(struct rs_bell *bell, const struct rs_drive *drive,
		  void (*work)(struct rs_engine *engine))
{
	struct rs_engine *engine = drive->engine;

	/* One lock for the whole domain covers the engine too. */
	if (!bell->lock.is_own) {
		work(engine);
		return true;
	}
	if (!rs_try_inner(&engine->lock))
		return false;
	rs_unlock_inner(&bell->lock);
	work(engine);
	rs_lock_inner(&bell->lock);
	rs_unlock_inner(&engine->lock);
	return true;
}

void rs_bell_drive_each(struct rs_bell *bell)
{
	const struct rs_drive *drive;

	rs_list_for_each(drive, &bell->drives, struct rs_drive, on_bell)
		visit(bell, drive, rs_engine_progress);
}

static bool can_arm(struct rs_bell *bell)
{
	return bell->fd >= 0 &&
	       (!bell->rung || (!bell->sleepers && can_end_ring(bell)));
}

static int pause_unlocked(struct rs_bell *bell)
{
	int err;

	rs_unlock(&bell->lock);
	err = rs_pause();
	rs_lock(&bell->lock);
	return err;
}

/*
 * The caller counts as a sleeper from here on, so a ring stays for it to see.
 */
static void arm(struct rs_bell *bell)
{
	const struct rs_drive *drive;
	eventfd_t rings;

	if (bell->rung)
		eventfd_read(bell->fd, &rings);
	bell->rung = false;
	bell->sleepers++;
	atomic_store(&bell->armed, true);
	rs_list_for_each(drive, &bell->drives, struct rs_drive, on_bell)
		/* The thread will see for itself that the bell is armed. */
		if (!visit(bell, drive, rs_engine_hand_over))
			rs_service_call(drive->engine);
}

int rs_bell_await(struct rs_bell *bell, uint64_t deadline)
{
	int err = 0;

	if (!can_arm(bell))
		return pause_unlocked(bell);
	arm(bell);
	if (!bell->rung) {
		rs_unlock(&bell->lock);
		err = rs_await_fd(bell->fd, deadline);
		rs_lock(&bell->lock);
	}
	/* Or the service thread would go on standing in for nobody. */
	if (!--bell->sleepers && !bell->is_watched)
		atomic_store(&bell->armed, false);
	return err;
}

enum rs_sleep rs_bell_lets_sleep(struct rs_bell *bell)
{
	bell->is_watched = true;
	if (!can_arm(bell))
		return RS_SLEEP_NOT_YET;
	arm(bell);
	bell->sleepers--;
	if (bell->rung ||
	    (bell->wakes_all && !rs_app_thread_add(&bell->watchers)))
		return RS_SLEEP_NO;
	return RS_SLEEP_YES;
}
