// Numbers and positions as astronomers read them.

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

const short = (value) =>
  Math.abs(value) >= 100 && Math.abs(value) < 1e7 ? value.toFixed(0) : value.toPrecision(3);

export const flux = (mjy) =>
  mjy == null ? "" : Math.abs(mjy) >= 1000 ? `${short(mjy / 1000)} Jy` : `${short(mjy)} mJy`;

export const size = (arcsec) =>
  arcsec == null ? "" : arcsec >= 600 ? `${short(arcsec / 60)}′` : `${short(arcsec)}″`;

export const isPlaced = (record) => record.ra != null && record.dec != null;

const sign = (value) => (value < 0 ? "−" : "+");

export const degrees = ({ ra, dec }) =>
  isPlaced({ ra, dec }) ? `${ra.toFixed(4)}° ${sign(dec)}${Math.abs(dec).toFixed(4)}°` : "";

function inSixtieths(value, decimals) {
  const scale = 10 ** decimals;
  const ticks = Math.round(Math.abs(value) * 3600 * scale);
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const seconds = ((ticks % (60 * scale)) / scale).toFixed(decimals).padStart(3 + decimals, "0");
  return `${two(ticks / (3600 * scale))}:${two((ticks / (60 * scale)) % 60)}:${seconds}`;
}

export const sexagesimal = ({ ra, dec }) =>
  isPlaced({ ra, dec })
    ? `${inSixtieths(ra / 15, 2).replace(/^24/, "00")} ${sign(dec)}${inSixtieths(dec, 1)}`
    : "";
