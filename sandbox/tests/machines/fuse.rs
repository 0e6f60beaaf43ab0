//! The FUSE disk under programs that know nothing of it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use highwater_sandbox::{Discard, Discarded};
use nix::fcntl::{FallocateFlags, fallocate};

use crate::fixture::*;

crate::cases![
    the_probe_finds_everything,
    ordinary_tools_lose_only_what_they_did_not_sync,
    unsynced_changes_to_a_tree_are_undone,
    a_stalled_disk_takes_writes_and_never_finishes_an_fsync,
    each_way_to_write_is_as_durable_as_it_should_be,
    a_folder_can_be_emptied_while_it_is_listed,
    the_harness_can_wipe_a_stopped_machine,
    a_failed_folder_takes_no_change_and_keeps_its_files,
];

fn the_probe_finds_everything(_: &Lab) {
    let capabilities = highwater_sandbox::probe();
    assert!(capabilities.iter().all(|capability| capability.available), "{capabilities:#?}");
    let error = highwater_sandbox::Sandbox::enter().err().expect("the switch is a second thread");
    assert!(error.to_string().contains("before any thread starts"));
}

fn ordinary_tools_lose_only_what_they_did_not_sync(lab: &Lab) {
    let machine = lab.machine("a");
    let script = "set -e; mkdir -p x/y; printf kept | dd of=x/y/log conv=fsync status=none
        printf lost >>x/y/log; printf lost >new; echo ready; sleep 600";
    machine.start(&shell(&machine, script)).unwrap();
    eventually("the writes", || log(&machine).contains("ready").then_some(()));
    assert_eq!(cut_power(&machine, Discard::All, 0), Discarded { bytes: 8, files: 2 });
    succeed(&machine, &shell(&machine, r#"test "$(cat x/y/log)" = kept && test ! -e new"#));
}

fn unsynced_changes_to_a_tree_are_undone(lab: &Lab) {
    let machine = lab.machine("a");
    let set_up =
        "set -e; mkdir d; echo 1 >d/one; echo 2 >two; echo 3 >three; chmod 440 three; ln two link; rm link";
    succeed(&machine, &shell(&machine, set_up));
    machine.make_durable().unwrap();
    let changes = "set -e; mv d e; mv two e/one; rm -f three; mkdir d; ln -s ../e/one d/link; mkfifo d/pipe
        test $(cat d/link) = 2; : >e/one";
    succeed(&machine, &shell(&machine, changes));
    cut_power(&machine, Discard::All, 0);
    succeed(&machine, &shell(&machine, "find . | sort | xargs; cat d/one two three; stat -c %a three"));
    assert_eq!(log(&machine), ". ./d ./d/one ./three ./two\n1\n2\n3\n440\n");
}

fn a_stalled_disk_takes_writes_and_never_finishes_an_fsync(lab: &Lab) {
    let machine = lab.machine("a");
    let script = "until test -e ../go; do :; done; printf lost >f; echo written; sync f; echo synced";
    machine.start(&shell(&machine, script)).unwrap();
    highwater_sandbox::stall_disks(&[&machine]).unwrap();
    File::create(machine.data_dir().join("../go")).unwrap();
    crate::fixture::eventually("the write", || log(&machine).contains("written").then_some(()));
    assert_eq!(cut_power(&machine, Discard::All, 0).bytes, 4);
    assert_eq!(log(&machine), "written\n");
}

const INDEX_LEN: usize = 10 << 20;

fn create(name: &str, flags: i32) -> File {
    File::options().read(true).write(true).create_new(true).custom_flags(flags).open(name).unwrap()
}

/// Runs inside the machine.
pub fn use_many_system_calls() {
    #[repr(align(4096))]
    struct Aligned([u8; 4096]);
    let direct = create("direct", libc::O_DIRECT);
    direct.write_all_at(&Aligned([1; 4096]).0, 0).unwrap();
    direct.sync_data().unwrap();
    let mut block = Aligned([2; 4096]);
    direct.write_all_at(&block.0, 4096).unwrap();
    direct.read_exact_at(&mut block.0, 0).unwrap();
    assert_eq!(block.0, [1; 4096]);

    let allocated = create("allocated", 0);
    fallocate(&allocated, FallocateFlags::empty(), 0, 8).unwrap();
    allocated.write_all_at(b"abcd", 0).unwrap();
    fallocate(&allocated, FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE, 1, 1)
        .unwrap();
    allocated.sync_all().unwrap();
    allocated.write_all_at(b"lost", 2).unwrap();

    allocated.lock().unwrap();
    assert!(matches!(File::open("allocated").unwrap().try_lock(), Err(TryLockError::WouldBlock)));
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
    allocated.set_modified(time).unwrap();
    assert_eq!(allocated.metadata().unwrap().modified().unwrap(), time);
    assert!(nix::sys::statvfs::statvfs(".").unwrap().blocks_available() > 0);

    let nameless = create("nameless", 0);
    fs::remove_file("nameless").unwrap();
    nameless.write_all_at(b"scratch", 0).unwrap();
    assert_eq!(nameless.metadata().unwrap().len(), 7);

    create("dsync", libc::O_DSYNC).write_all(b"kept").unwrap();
    create("sync", libc::O_SYNC).write_all(b"kept").unwrap();
    write_through_a_mapping();
    println!("ready");
    std::thread::sleep(LIMIT);
}

fn write_through_a_mapping() {
    let index = create("index", 0);
    index.set_len(INDEX_LEN as u64).unwrap();
    let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, index.as_raw_fd());
    // SAFETY: both stores fall inside the mapping, which is checked and never unmapped.
    unsafe {
        let map = libc::mmap(std::ptr::null_mut(), INDEX_LEN, access, libc::MAP_SHARED, fd, 0);
        assert_ne!(map, libc::MAP_FAILED);
        map.cast::<u8>().write(1);
        assert_eq!(libc::msync(map, INDEX_LEN, libc::MS_SYNC), 0);
        map.cast::<u8>().add(1).write(2);
    }
}

fn each_way_to_write_is_as_durable_as_it_should_be(lab: &Lab) {
    for (name, power_fails) in [("killed", false), ("cut", true)] {
        let machine = lab.machine(name);
        machine.start(&guest(&machine, &["system-calls"])).unwrap();
        assert_eq!(
            eventually("the guest", || Some(log(&machine)).filter(|log| log.ends_with('\n'))),
            "ready\n"
        );
        if power_fails {
            cut_power(&machine, Discard::All, 0);
        }
        machine.kill().unwrap();
        let file = |name| read(&machine, name).unwrap();
        assert_eq!([file("sync"), file("dsync")], [b"kept"; 2]);
        assert_eq!(file("direct").len(), if power_fails { 4096 } else { 8192 });
        assert_eq!(file("allocated"), if power_fails { b"a\0cd\0\0\0\0" } else { b"a\0lost\0\0" });
        assert_eq!(file("index").len(), INDEX_LEN);
        assert_eq!(file("index")[..2], if power_fails { [1, 0] } else { [1, 2] });
    }
}

fn a_folder_can_be_emptied_while_it_is_listed(lab: &Lab) {
    let machine = lab.machine("a");
    let script =
        "set -e; mkdir d; seq -f d/file-%0100g 1500 | xargs touch; test $(ls d | wc -l) = 1500; rm -r d";
    succeed(&machine, &shell(&machine, script));
    assert!(!machine.data_dir().join("d").exists());
}

fn the_harness_can_wipe_a_stopped_machine(lab: &Lab) {
    let machine = lab.machine("a");
    succeed(&machine, &shell(&machine, "echo old >old"));
    fs::remove_dir_all(machine.data_dir()).unwrap();
    fs::create_dir(machine.data_dir()).unwrap();
    fs::write(machine.data_dir().join("new"), "new").unwrap();
    machine.make_durable().unwrap();
    succeed(&machine, &shell(&machine, "ls; echo lost >>new"));
    assert_eq!(cut_power(&machine, Discard::All, 0), Discarded { bytes: 5, files: 1 });
    assert_eq!((log(&machine).as_str(), read(&machine, "new").unwrap()), ("new\n", b"new".to_vec()));
}

fn a_failed_folder_takes_no_change_and_keeps_its_files(lab: &Lab) {
    let machine = lab.machine("a");
    succeed(&machine, &shell(&machine, "mkdir log-1 log-10; printf kept >log-1/f"));
    machine.make_durable().unwrap();
    let script = "exec 3>>log-1/f; echo opened; until test -e ../go; do sleep 0.01; done
        printf lost >&3 || echo no write; touch log-1/new || echo no file; sync log-1 || echo no fsync
        printf unsynced >log-10/f && echo done; sleep 600";
    machine.start(&shell(&machine, script)).unwrap();
    eventually("the open file", || log(&machine).contains("opened").then_some(()));
    machine.fail_folder(Some(&machine.data_dir().join("log-1"))).unwrap();
    File::create(machine.data_dir().join("../go")).unwrap();
    eventually("the writes", || log(&machine).contains("done").then_some(()));
    assert!(
        ["no write", "no file", "no fsync"].iter().all(|it| log(&machine).contains(it)),
        "{}",
        log(&machine)
    );

    assert_eq!(cut_power(&machine, Discard::All, 0).bytes, 8);
    succeed(&machine, &shell(&machine, "! cat log-1/f"));
    machine.fail_folder(None).unwrap();
    succeed(&machine, &shell(&machine, r#"test "$(cat log-1/f)" = kept"#));
    assert!(machine.fail_folder(Some(&machine.data_dir().join(".."))).is_err());
}
