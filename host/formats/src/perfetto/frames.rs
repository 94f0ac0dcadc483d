//! SurfaceFlinger's frame timeline. Each frame is a slice of its process: `Expected frame N`, and `Frame N` or
//! `Janky frame N`. A flow leads from a layer's frame to the frame of the display that showed it.

use super::sequence::Context;
use foldhash::{HashMap, HashSet};
use tracehost_model::{
    Arguments, Builder, Finding, FindingKind, FlowRole, FlowStep, Lane, Owner, Phase, SliceEvent, Time, TrackKind,
};
use tracehost_protobuf::{
    Fields, Value,
    jank::JankTypes,
    perfetto::{display_frame, frame_timeline, surface_frame},
};

const PRESENT_TYPES: [&str; 5] = ["unknown", "on time", "late", "early", "dropped"];
/// What only SystemUI draws.
const SYSTEM_LAYERS: [&str; 4] = ["StatusBar", "NavigationBar", "NotificationShade", "Splash Screen"];

/// The cookies of the layers' frames that each frame of the display showed, by its token. A trace has them after it.
#[derive(Default)]
pub(super) struct Compositions(HashMap<u64, Vec<u64>>);

impl Compositions {
    /// Takes in a `FrameTimelineEvent`.
    pub fn add(&mut self, event: &Fields) {
        for frame in event.every(frame_timeline::ACTUAL_SURFACE_FRAME_START).map(Value::fields) {
            let cookies = self.0.entry(frame.get(surface_frame::DISPLAY_FRAME_TOKEN).uint()).or_default();
            cookies.push(frame.get(display_frame::COOKIE).uint());
        }
    }
}

/// What the start of a frame says.
struct Start<'a> {
    fields: Fields<'a>,
    /// Whether it is of one layer, and not of the whole display.
    is_surface: bool,
    is_expected: bool,
}

impl<'a> Start<'a> {
    fn parse(kind: u64, fields: Fields<'a>) -> Option<Self> {
        use frame_timeline::*;
        let is_surface = matches!(kind, EXPECTED_SURFACE_FRAME_START | ACTUAL_SURFACE_FRAME_START);
        let is_display = matches!(kind, EXPECTED_DISPLAY_FRAME_START | ACTUAL_DISPLAY_FRAME_START);
        let is_expected = matches!(kind, EXPECTED_DISPLAY_FRAME_START | EXPECTED_SURFACE_FRAME_START);
        (is_surface || is_display).then_some(Self { fields, is_surface, is_expected })
    }

    fn field(&self, of_surface: u64, of_display: u64) -> Value<'a> {
        self.fields.get(if self.is_surface { of_surface } else { of_display })
    }

    fn token(&self) -> u64 {
        self.fields.get(display_frame::TOKEN).uint()
    }

    fn jank(&self) -> JankTypes {
        JankTypes::from_bits(self.field(surface_frame::JANK_TYPE, display_frame::JANK_TYPE).uint() as u32)
    }

    fn layer(&self) -> Option<String> {
        self.is_surface.then(|| self.fields.get(surface_frame::LAYER_NAME).text().into())
    }

    fn name(&self) -> String {
        let token = self.token().cast_signed();
        if self.is_expected {
            format!("Expected frame {token}")
        } else if self.jank().is_missed() {
            format!("Janky frame {token}")
        } else {
            format!("Frame {token}")
        }
    }

    fn arguments(&self) -> Arguments {
        let mut arguments = Arguments::default();
        if let Some(layer) = self.layer() {
            arguments.push("layer", layer.as_str().into());
        }
        if !self.is_expected {
            let present = self.field(surface_frame::PRESENT_TYPE, display_frame::PRESENT_TYPE).uint();
            let presented = PRESENT_TYPES.get(present as usize).copied().unwrap_or(PRESENT_TYPES[0]);
            arguments.push("jank", self.jank().to_string().as_str().into());
            arguments.push("presented", presented.into());
        }
        arguments
    }
}

/// The app whose window or `SurfaceView` a layer is. The layers that the system puts around those, and moves in
/// animations, name the app too, but in braces or parentheses.
fn package_of(layer: &str) -> Option<&str> {
    let (before, _) = layer.split_once('/')?;
    if before.contains(['{', '(', '=']) {
        return None;
    }
    let package = before.rsplit([' ', '[', '-']).next()?;
    let is_name = package.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_'));
    (is_name && package.contains('.')).then_some(package)
}

/// The app that a process is, by all its layers. The system's own processes also move apps' layers.
fn app_of(layers: &HashSet<String>) -> Option<&str> {
    if layers.iter().any(|layer| SYSTEM_LAYERS.iter().any(|name| layer.contains(name))) {
        return None;
    }
    let mut packages = layers.iter().filter_map(|layer| package_of(layer));
    let first = packages.next()?;
    packages.all(|other| other == first).then_some(first)
}

pub(super) struct Frames<'a> {
    compositions: &'a Compositions,
    /// A process's layers share one expectation for each token.
    expected: HashSet<(Owner, u64)>,
    /// The cookies of the frames that repeat one, until they end.
    repeated: HashSet<u64>,
    /// The names of each process's layers.
    layers: HashMap<Owner, HashSet<String>>,
    unknown_types: JankTypes,
    frames_of_unknown_types: u64,
}

impl<'a> Frames<'a> {
    pub fn new(compositions: &'a Compositions) -> Self {
        Self {
            compositions,
            expected: HashSet::default(),
            repeated: HashSet::default(),
            layers: HashMap::default(),
            unknown_types: JankTypes::default(),
            frames_of_unknown_types: 0,
        }
    }

    /// Takes in a `FrameTimelineEvent`.
    pub fn add(&mut self, event: Fields, context: &mut Context) {
        // Some builds of SurfaceFlinger write a fence that never signalled as a negative or an endless time.
        let Some(time) = context.time.filter(|time| (Time::ZERO..Time::MAX).contains(time)) else {
            return context.skip("frames with no time");
        };
        for (kind, value) in event {
            let cookie = value.fields().get(display_frame::COOKIE).uint();
            let lane = Lane::keyed(("frame", cookie));
            let end = SliceEvent { time, phase: Phase::End, lane, name: b"", arguments: &Arguments::NONE, flows: &[] };
            if let Some(start) = Start::parse(kind, value.fields()) {
                self.begin(&start, cookie, end, context.builder);
            } else if kind != frame_timeline::FRAME_END {
                context.skip("frame events of other kinds");
            } else if !self.repeated.remove(&cookie) {
                context.builder.queue_slice_event(end);
            }
        }
    }

    fn flows(&self, start: &Start, cookie: u64) -> Vec<FlowStep> {
        let step = |cookie: u64, role| FlowStep::keyed(("frame", cookie), role);
        if start.is_expected {
            return Vec::new();
        }
        if start.is_surface {
            return vec![step(cookie, FlowRole::Start)];
        }
        let Compositions(by_token) = self.compositions;
        let shown = by_token.get(&start.token()).into_iter().flatten();
        shown.map(|cookie| step(*cookie, FlowRole::Terminate)).collect()
    }

    /// `event` has its time and its lane.
    fn begin(&mut self, start: &Start, cookie: u64, event: SliceEvent, builder: &mut Builder) {
        let pid = start.field(surface_frame::PID, display_frame::PID).int32();
        let owner = builder.process(pid, event.time);
        if start.is_expected && start.is_surface && !self.expected.insert((owner, start.token())) {
            self.repeated.insert(cookie);
            return;
        }
        if let Some(layer) = start.layer() {
            self.layers.entry(owner).or_default().insert(layer);
        }
        let unknown = start.jank().unknown();
        if !start.is_expected && unknown != JankTypes::default() {
            self.unknown_types = self.unknown_types.union(unknown);
            self.frames_of_unknown_types += 1;
        }
        let track_name = if start.is_expected { "Expected Timeline" } else { "Actual Timeline" };
        let track = builder.track(TrackKind::Async, owner, track_name.as_bytes(), "");
        builder.queue_slice_event(SliceEvent {
            phase: Phase::Begin(track),
            name: start.name().as_bytes(),
            arguments: &start.arguments(),
            flows: &self.flows(start, cookie),
            ..event
        });
    }

    pub fn finish(self, builder: &mut Builder) {
        for (owner, layers) in &self.layers {
            if let Some(package) = app_of(layers) {
                builder.guess_process_name(*owner, package);
            }
        }
        let count = self.frames_of_unknown_types;
        if count > 0 {
            let types = self.unknown_types;
            let sentence =
                format!("frames with a jank type that is not known, and does not count as janky: {count} ({types})");
            builder.source().add(Finding::new(FindingKind::Anomaly, sentence).with_count(count));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{app_of, package_of};

    #[test]
    fn a_process_is_no_app_if_it_draws_the_systems_layers_or_those_of_two_apps() {
        for (other, app) in [("PopupWindow:1f#2", Some("org.app")), ("StatusBar#2", None), ("org.other/.Main#2", None)]
        {
            let layers = ["org.app/.Main#1", other].map(String::from).into_iter().collect();
            assert_eq!(app_of(&layers), app, "{other}");
        }
    }

    #[test]
    fn only_an_apps_own_layers_give_its_package() {
        for (layer, package) in [
            ("TX - org.app/org.app.Main#12", Some("org.app")),
            ("TX - VRI-org.app/org.app.Main#12", Some("org.app")),
            ("TX - SurfaceView[org.app/org.lib.Game](BLAST)#3", Some("org.app")),
            ("TX - 5f2c1a SurfaceView[org.app/org.lib.Game]@0(BLAST)#3", Some("org.app")),
            ("SurfaceView - org.my_app/.Main#0", Some("org.my_app")),
            ("TX - Splash Screen org.app#9", None),
            ("TX - ActivityRecord{1a2b u0 org.app/.Main t7}#5", None),
            ("TX - Surface(name=org.app/org.app.Main)/@0x1 - animation-leash#8", None),
            ("TX - StatusBar#0", None),
        ] {
            assert_eq!(package_of(layer), package, "{layer}");
        }
    }
}
