/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/bell.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os.h"

int rs_bell_open(struct rs_bell *bell, struct rs_mutex *shared, bool can_sleep)
{
	*bell = (struct rs_bell){
		.fd = can_sleep ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1
	};
	rs_lock_init(&bell->lock, shared);
	rs_list_init(&bell->drives);
	return can_sleep && bell->fd < 0 ? -errno : 0;
}

void rs_bell_close(struct rs_bell *bell)
{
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
	return drive;
}

static void free_drive(struct rs_drive *drive)
{
	rs_list_cut(&drive->on_engine);
	rs_lock_inner(&drive->bell->lock);
	rs_list_cut(&drive->on_bell);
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
	atomic_store(&bell->armed, false);
	bell->rung = true;
	eventfd_write(bell->fd, 1);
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

/* Arming empties the descriptor, which those being woken still need. */
static bool can_arm(const struct rs_bell *bell)
{
	return bell->fd >= 0 && !(bell->rung && bell->sleepers);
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

void rs_bell_await(struct rs_bell *bell, uint64_t deadline)
{
	if (!can_arm(bell)) {
		rs_unlock(&bell->lock);
		rs_pause();
		rs_lock(&bell->lock);
		return;
	}
	arm(bell);
	if (!bell->rung) {
		rs_unlock(&bell->lock);
		rs_await_fd(bell->fd, deadline);
		rs_lock(&bell->lock);
	}
	/* Or the service thread would go on standing in for nobody. */
	if (!--bell->sleepers && !bell->is_watched)
		atomic_store(&bell->armed, false);
}

bool rs_bell_lets_sleep(struct rs_bell *bell)
{
	bell->is_watched = true;
	if (!can_arm(bell))
		return false;
	arm(bell);
	bell->sleepers--;
	return !bell->rung;
}
