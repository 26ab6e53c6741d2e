// Respells the server's UTC times in the viewer's zone.
const language = navigator.languages.find((each) => /^en(-[A-Z]{2})?$/.test(each)) ?? "en-GB";
const spelling = (options) => new Intl.DateTimeFormat(language, options).format;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const distance = new Intl.RelativeTimeFormat(language, { style: "short" });
const exact = spelling({ dateStyle: "full", timeStyle: "long" });

function relative(moment) {
  const seconds = (moment - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size * 0.99) ?? [];
  if (!unit) return seconds > 2 ? "within a minute" : "just now";
  return distance.format(Math.round(seconds / size), unit);
}

const FORMS = {
  relative,
  full: spelling({ dateStyle: "medium", timeStyle: "medium" }),
  hour: spelling({ timeStyle: "short" }),
  weekday: spelling({ weekday: "short", hour: "numeric" }),
  date: spelling({ day: "numeric", month: "short", timeZone: "UTC" }), // The chart's days are UTC's.
};

export function localize(root) {
  for (const time of root.querySelectorAll("time[data-form]")) {
    const moment = new Date(time.dateTime);
    time.textContent = FORMS[time.dataset.form](moment);
    time.title = exact(moment);
  }
}
