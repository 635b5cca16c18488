//! The encoding of events.

use fastrand::Rng;

use crate::files::paths::byte_reader::ByteReader;
use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::files::paths::path::TreePath;
use crate::trace::analysis::event::{Access, Event, Notice, Operation, SocketAddress};

fn generate_bytes(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..20)).map(|_| rng.u8(..)).collect()
}

fn generate_event(rng: &mut Rng) -> Event {
    use Operation::*;
    let (path, kind) = (generate_bytes(rng), rng.choice(FileKind::ALL).unwrap());
    match rng.u8(..6) {
        0 | 1 => {
            let operations = [Probe, Inspect, Read, Modify, Replace, Create, Remove, Move];
            let (size, inode, mtime, ctime) = (rng.u64(..), rng.u64(..), rng.i64(..), rng.i64(..));
            let stat = FileStat { kind, size, inode, mtime, ctime };
            let operation = rng.choice(operations).unwrap();
            Event::Access(Access { path, operation, stat, is_cargo: rng.bool() })
        }
        2 => {
            let entries = (0..rng.usize(..4)).map(|_| (generate_bytes(rng), kind)).collect();
            Event::Listing { path, entries }
        }
        3 => Event::OriginalContent { digest: blake3::hash(&path), path },
        4 => Event::Notice(Notice::Connected(SocketAddress::Abstract(TreePath(path)))),
        _ => Event::Notice(Notice::CallCount(rng.u64(..))),
    }
}

#[test]
fn a_sequence_of_events_decodes_to_itself() {
    let (mut rng, mut buffer) = (Rng::with_seed(1), Vec::new());
    let events: Vec<_> = (0..500).map(|_| (rng.u64(..), generate_event(&mut rng))).collect();
    events.iter().for_each(|(time, event)| event.encode(*time, &mut buffer));
    let mut reader = ByteReader(&buffer);
    assert_eq!(std::iter::from_fn(|| Event::decode(&mut reader)).collect::<Vec<_>>(), events);
}

#[test]
fn a_truncated_event_is_rejected() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..100 {
        let mut buffer = Vec::new();
        generate_event(&mut rng).encode(0, &mut buffer);
        for length in 0..buffer.len() {
            assert_eq!(Event::decode(&mut ByteReader(&buffer[..length])), None);
        }
    }
}

#[test]
fn an_unknown_tag_or_operation_is_rejected() {
    let (operation, stat) = (Operation::Read, FileStat::MISSING);
    for index in [size_of::<u64>(), size_of::<u64>() + 1] {
        let mut buffer = Vec::new();
        Event::Access(Access { path: b"/a".into(), operation, stat, is_cargo: false })
            .encode(0, &mut buffer);
        buffer[index] = u8::MAX;
        assert_eq!(Event::decode(&mut ByteReader(&buffer)), None);
    }
}
