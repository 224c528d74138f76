//! The spellings of `mpiexec`, such as `-np 4`, turned into those that clap reads.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::unknown;

/// Gives long options their second dash, up to the program, whose own arguments stay as they are.
/// An error explains an unknown option.
pub fn respell(parser: &clap::Command, words: &[OsString]) -> Result<Vec<OsString>, String> {
    let (mut respelled, mut words) = (vec![OsString::from("run")], words.iter());
    while let Some(word) = words.next() {
        let Some(flag) = word.to_str().filter(|word| word.starts_with('-') && *word != "--") else {
            respelled.push(word.clone());
            break;
        };
        let spelling = flag.trim_start_matches('-');
        let name = spelling.split('=').next().unwrap_or_default();
        let long = parser.get_arguments().find(|option| long_names(option).any(|long| long == name));
        let short = short_option(parser, name);
        // An unknown word must not pass for a short option with its value attached, except for `-n4`.
        let has_number = name.split_at_checked(1).is_some_and(|(letter, rest)| {
            short_option(parser, letter).is_some() && rest.parse::<u32>().is_ok()
        });
        respelled.push(match (long, short.is_some() || has_number) {
            (Some(_), _) => format!("--{spelling}").into(),
            (None, true) => format!("-{spelling}").into(),
            (None, false) => {
                let option = flag.split('=').next().unwrap_or_default();
                return Err(unknown::explain(option, parser.get_arguments().flat_map(long_names)));
            }
        });
        // The file of `--profile` is optional, so the next word counts as that file only if it names an HTML page.
        let is_page =
            |word: &&OsString| Path::new(word).extension().is_some_and(|end| end == "html" || end == "htm");
        if spelling == "profile"
            && let Some((page, option)) = words.as_slice().first().filter(is_page).zip(respelled.last_mut())
        {
            option.extend([OsStr::new("="), page]);
            words.next();
        }
        let values = long.or(short).filter(|_| name == spelling).and_then(clap::Arg::get_num_args);
        match words.as_slice().first().and_then(|value| split_assignment(value)) {
            // Hydra also takes `-genv NAME=VALUE`.
            Some((variable, value)) if name == "genv" || name == "env" => {
                respelled.extend([variable, value]);
                words.next();
            }
            _ => {
                respelled.extend(words.by_ref().take(values.map_or(0, |values| values.min_values())).cloned())
            }
        }
    }
    respelled.extend(words.cloned());
    Ok(respelled)
}

fn short_option<'a>(parser: &'a clap::Command, letter: &str) -> Option<&'a clap::Arg> {
    parser.get_arguments().find(|option| {
        let aliases = option.get_all_short_aliases().unwrap_or_default();
        option.get_short().into_iter().chain(aliases).any(|short| letter.chars().eq([short]))
    })
}

fn long_names(option: &clap::Arg) -> impl Iterator<Item = &str> {
    option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default())
}

/// Splits `NAME=VALUE`.
pub fn split_assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let (name, value) = word.as_bytes().split_at(word.as_bytes().iter().position(|&byte| byte == b'=')?);
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}
