//! Advice for when `chat.commands` is on and the gateway takes no chat command.

use super::figures::Advice;
use crate::apply::Env;
use crate::gateway::chat::{Obstacle, obstacle};
use crate::gateway::plugin::ID;

pub fn advice(env: Env) -> Vec<Advice> {
    let traits = &env.directory.settings.traits;
    let load_anew = if traits.loads_plugins_live {
        format!("with the plugin installed, run `openclaw plugins reload {ID}`")
    } else {
        "with the plugin installed, run `openclaw gateway restart`".to_owned()
    };
    Vec::from_iter(obstacle(env.link, env.directory).map(|obstacle| match obstacle {
        Obstacle::NotRegistered => {
            Advice::new("chat.commands is on, but the gateway has not loaded the plugin since it was set", load_anew)
        }
        Obstacle::NoBinary => Advice::new(
            "chat.commands is on, but the gateway cannot reach this program, so /warden and /resume do nothing",
            "run `sessionwarden setup` on the gateway's machine; if the gateway has a container of its own, put \
             sessionwarden on its PATH, or turn chat.commands off",
        ),
    }))
}
