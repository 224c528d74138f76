//! How the two ends of a pair agree to use a fabric, or not to. No I/O, no clock.
//!
//! One end asks with a hello, and the other answers with a welcome. A welcome is a promise: its
//! sender can no longer give up, and follows whatever the asker decides. When both ask, only the
//! higher rank welcomes. So the fabric is taken by one end's decision alone, and no delay or loss
//! can leave one end ready and the other refused.

#[cfg(test)]
mod model;

/// What one end tells the other. Any of them may be lost, late or repeated, but a confirmation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<R> {
    Hello,
    Welcome,
    /// The sender is ready. Every packet on the reliable connection says so.
    Confirmation,
    /// The sender has given up, for this reason. A frame over a later transport says so too.
    Refusal(R),
}

/// One end's state. The last two are final. `R` is the reason for a refusal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Handshake<R> {
    #[default]
    Idle,
    Asking,
    Promised,
    Ready,
    Refused(R),
}

impl<R: Clone> Handshake<R> {
    #[inline]
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }

    pub fn is_final(&self) -> bool {
        matches!(self, Self::Ready | Self::Refused(_))
    }

    /// Whether this end may still give up.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Idle | Self::Asking)
    }

    /// What this end sends, and repeats, while it has frames for the peer.
    pub fn ask(&mut self) -> Option<Message<R>> {
        if matches!(self, Self::Idle) {
            *self = Self::Asking;
        }
        self.message()
    }

    /// Acts on the peer's message, and gives the answer. `is_lower` says that this end has the lower rank.
    pub fn receive(&mut self, message: Message<R>, is_lower: bool) -> Option<Message<R>> {
        match (&*self, message) {
            (Self::Ready, _) | (Self::Refused(_), Message::Refusal(_)) => return None,
            (_, Message::Refusal(reason)) => {
                *self = Self::Refused(reason);
                return None;
            }
            (Self::Asking, Message::Hello) if is_lower => {}
            (Self::Idle | Self::Asking, Message::Hello) => *self = Self::Promised,
            (Self::Asking, Message::Welcome) => {
                *self = Self::Ready;
                return Some(Message::Confirmation);
            }
            (Self::Promised, Message::Confirmation) => *self = Self::Ready,
            _ => {}
        }
        self.message()
    }

    /// Refuses the fabric if this end [is free](Self::is_free) to, and gives what to tell the peer.
    pub fn give_up(&mut self, reason: R) -> Option<Message<R>> {
        if self.is_free() {
            *self = Self::Refused(reason);
        }
        self.message()
    }

    /// What this end says in its present state.
    fn message(&self) -> Option<Message<R>> {
        match self {
            Self::Idle | Self::Ready => None,
            Self::Asking => Some(Message::Hello),
            Self::Promised => Some(Message::Welcome),
            Self::Refused(reason) => Some(Message::Refusal(reason.clone())),
        }
    }
}
